// What the benchmarks' workers share: timing an operation, and the protocol.
//
// A worker prints {} when it is ready. It then reads a request from each line, and answers with one line:
// {"result": what must not differ, "figures": {name: value, ...}}. A figure is in bytes if its name ends in
// "memory", and otherwise in microseconds.
#pragma once

#include <chrono>
#include <iostream>
#include <map>
#include <string>

using Clock = std::chrono::steady_clock;
using Figures = std::map<std::string, double>;

struct Answer {
  Figures figures;
  long long result = 0;
};

inline double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// The mean, so that a cost that comes only now and then counts too. The clock is read once for each batch.
template <typename Operation>
Figures mean_time(int batch, Operation operation, Clock::duration length = std::chrono::milliseconds(60)) {
  operation();
  const auto start = Clock::now();
  long long operations = 0;
  for (; operations == 0 || Clock::now() < start + length; operations += batch) {
    for (int repeat = 0; repeat < batch; ++repeat) operation();
  }
  return {{"time", microseconds_since(start) / static_cast<double>(operations)}};
}

// `result` is JSON.
inline void print_answer(const std::string& result, const Figures& figures) {
  std::cout << R"({"result": )" << result << R"(, "figures": {)";
  const char* separator = "";
  for (const auto& [name, value] : figures) {
    std::cout << separator << '"' << name << "\": " << std::fixed << value;
    separator = ", ";
  }
  std::cout << "}}" << std::endl;
}

template <typename AnswerTo>
void answer_requests(AnswerTo answer_to) {
  std::cout << "{}" << std::endl;
  for (std::string request; std::getline(std::cin, request);) {
    const Answer answer = answer_to(request);
    print_answer(std::to_string(answer.result), answer.figures);
  }
}
