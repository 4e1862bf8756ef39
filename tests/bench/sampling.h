// What the benchmarks' workers share: timing an operation, and the protocol.
//
// A worker prints {} when it is ready. It then reads a request from each line, and answers with one line:
// {"samples": [microseconds per operation, ...], "result": what must not differ}.
#pragma once

#include <chrono>
#include <iostream>
#include <string>
#include <vector>

using Clock = std::chrono::steady_clock;
using Samples = std::vector<double>;

struct Answer {
  Samples samples;
  long long result = 0;
};

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// Each sample is the mean of a batch, so that reading the clock does not count.
template <typename Operation>
Samples sample(int batch, Operation operation, Clock::duration length = std::chrono::milliseconds(60)) {
  operation();
  Samples samples;
  for (const auto end = Clock::now() + length; samples.empty() || Clock::now() < end;) {
    const auto start = Clock::now();
    for (int repeat = 0; repeat < batch; ++repeat) operation();
    samples.push_back(microseconds_since(start) / batch);
  }
  return samples;
}

template <typename AnswerTo>
void answer_requests(AnswerTo answer_to) {
  std::cout << "{}" << std::endl;
  for (std::string request; std::getline(std::cin, request);) {
    const Answer answer = answer_to(request);
    std::cout << R"({"result": )" << answer.result << R"(, "samples": [)";
    for (const double& value : answer.samples)
      std::cout << (&value == answer.samples.data() ? "" : ",") << value;
    std::cout << "]}" << std::endl;
  }
}
