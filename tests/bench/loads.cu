// The benchmark's C++ loads, built with a static runtime. A request is the name of a load.
//
// loads plain|async|cub|rmm|none
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <barrier>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/bench/allocators.cuh"
#include "tests/bench/sampling.h"

namespace {

using namespace std::chrono_literals;

// The wall time per operation of each thread, so that an unfair lock gains nothing.
template <typename Loop>
Figures time_in_threads(int threads, Loop loop) {
  std::barrier start(threads + 1);
  std::atomic<bool> stop = false;
  std::atomic<long> operations = 0;
  std::vector<std::thread> running;
  for (int thread = 0; thread < threads; ++thread) {
    running.emplace_back([&] {
      OK(cudaFree(nullptr));
      operations += loop([&] { start.arrive_and_wait(); }, stop);
    });
  }
  start.arrive_and_wait();
  const auto started = Clock::now();
  std::this_thread::sleep_for(100ms);
  stop = true;
  for (std::thread& thread : running) thread.join();
  return {{"time", microseconds_since(started) * threads / static_cast<double>(operations)}};
}

template <typename Allocator>
Answer pairs(Allocator& allocator, std::size_t bytes, int batch) {
  return {mean_time(batch, [&] { allocator.free(allocator.allocate(bytes), bytes); })};
}

// The live block keeps the driver's page mapped, which is its best case.
template <typename Allocator>
Answer small_pairs(Allocator& allocator, int threads) {
  void* beside = allocator.allocate(512);
  const auto loop = [&](auto start, std::atomic<bool>& stop) {
    long count = 0;
    for (start(); !stop; ++count) allocator.free(allocator.allocate(4 * kKiB), 4 * kKiB);
    return count;
  };
  Answer answer = threads == 1 ? pairs(allocator, 4 * kKiB, 64) : Answer{time_in_threads(threads, loop)};
  allocator.free(beside, 512);
  return answer;
}

template <typename Allocator>
Answer churn(Allocator& allocator) {
  static std::minstd_rand random;
  static std::vector<std::pair<void*, std::size_t>> live;
  const auto fresh = [&] {
    const std::size_t bytes = 256 + random() % (32 * kKiB);
    return std::pair(allocator.allocate(bytes), bytes);
  };
  const auto replace_one = [&] {
    auto& block = live[random() % live.size()];
    allocator.free(block.first, block.second);
    block = fresh();
  };
  if (live.empty()) {
    while (live.size() < 100'000) live.push_back(fresh());
    mean_time(64, replace_one, 500ms);
  }
  return {mean_time(64, replace_one)};
}

// What a pair costs with no allocator at all, if its free is to wait.
Answer barrier_alone() {
  return {mean_time(64, [] {
    OK(cudaFree(nullptr));
    OK(cudaDeviceSynchronize());
  })};
}

Answer stream_loops(std::size_t bytes) {
  const bool allocating = bytes != 0;
  return {time_in_threads(8, [&](auto start, std::atomic<bool>& /*stop*/) {
    constexpr long kSteps = 2500;
    cudaStream_t stream = nullptr;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    start();
    for (long step = 0; step < kSteps; ++step) {
      int* block = allocating ? device_array<int>(bytes / sizeof(int)) : nullptr;
      busy_for<<<1, 1, 0, stream>>>(50'000, block);
      if (allocating) OK(cudaFree(block));
    }
    OK(cudaStreamSynchronize(stream));
    OK(cudaStreamDestroy(stream));
    return kSteps;
  })};
}

Answer async_steps() {
  return {mean_time(8, [] {
    int* block = nullptr;
    OK(cudaMallocAsync(&block, 64 * kMiB, cudaStreamPerThread));
    busy_for<<<1, 1, 0, cudaStreamPerThread>>>(0, block);
    OK(cudaFreeAsync(block, cudaStreamPerThread));
    OK(cudaStreamSynchronize(cudaStreamPerThread));
  })};
}

void* first_pinned = nullptr;

Answer pin_once() {
  const auto start = Clock::now();
  OK(cudaMallocHost(&first_pinned, 4 * kGiB));
  return {Figures{{"time", microseconds_since(start)}}};
}

Answer copy_from_first_pinned() {
  static char* target = device_array(kGiB);
  if (first_pinned == nullptr) pin_once();
  return {mean_time(1, [] {
    OK(cudaMemcpy(target, first_pinned, kGiB, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(first_pinned, target, kGiB, cudaMemcpyDeviceToHost));
  })};
}

Answer allocate_once() {
  static int* block = device_array<int>(kMiB);
  return {mean_time(1, [] {
    for (int step = 0; step < 100; ++step) busy_for<<<1, 1>>>(10'000, block);
    OK(cudaDeviceSynchronize());
  })};
}

struct Scramble {
  __device__ unsigned operator()(unsigned value) const { return value * 2654435761U >> 8; }
};

Answer thrust_loop() {
  Answer answer;
  answer.figures = mean_time(1, [&] {
    thrust::device_vector<unsigned> values(kMiB);
    thrust::sequence(values.begin(), values.end());
    thrust::transform(values.begin(), values.end(), values.begin(), Scramble());
    thrust::sort(values.begin(), values.end());
    answer.result = thrust::reduce(values.begin(), values.begin() + kMiB / 2, 0LL);
  });
  return answer;
}

template <typename Allocator>
int serve() {
  Allocator allocator;
  PinnedAllocator pinned;
  const std::map<std::string, std::function<Answer()>> loads{
      {"pair-4K", [&] { return small_pairs(allocator, 1); }},
      {"pair-4K-16-threads", [&] { return small_pairs(allocator, 16); }},
      {"pair-16M", [&] { return pairs(allocator, 16 * kMiB, 64); }},
      {"pinned-pair-16M", [&] { return pairs(pinned, 16 * kMiB, 8); }},
      {"churn", [&] { return churn(allocator); }},
      {"8-streams", [] { return stream_loops(64 * kKiB); }},
      {"8-streams-1M", [] { return stream_loops(kMiB); }},
      {"async-64M", async_steps},
      {"pin-4G", pin_once},
      {"pinned-copy", copy_from_first_pinned},
      {"allocate-once", allocate_once},
      {"thrust", thrust_loop}};
  answer_requests([&](const std::string& name) {
    const Answer answer = loads.at(name)();
    OK(cudaDeviceSynchronize());
    return answer;
  });
  std::exit(0);
}

int serve_without_allocating() {
  answer_requests(
      [](const std::string& name) { return name == "pair-4K" ? barrier_alone() : stream_loops(0); });
  return 0;
}

}  // namespace

int main(int count, char** arguments) {
  skip_without_gpu();
  const std::string allocator = count > 1 ? arguments[1] : "plain";
#ifdef WITH_RMM
  if (allocator == "rmm") return serve<RmmAllocator>();
#endif
  if (allocator == "none") return serve_without_allocating();
  if (allocator == "async") return serve<AsyncAllocator>();
  if (allocator == "cub") return serve<CubAllocator>();
  return allocator == "plain" ? serve<PlainAllocator>() : kExitSkipped;
}
