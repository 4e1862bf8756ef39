// Programs that fit the device bare, and must still fit when a cache has carved it up or holds it.
#include <cmath>
#include <random>

#include "tests/awkward/loads.h"
#include "tests/awkward/trial.h"

namespace {

// Small blocks move into the space of large ones, and one survivor in each would strand the rest of it.
void strand(int rounds, double wanted_share) {
  constexpr double kFilledShare = 0.73;
  constexpr std::size_t kLargeBlocks = 26;
  constexpr std::size_t kSmallPerLarge = 10;
  Trial trial;
  const std::size_t small = trial.share(kFilledShare / (kLargeBlocks * kSmallPerLarge));
  allocate_and_free(rounds, kLargeBlocks, small * kSmallPerLarge);
  const Blocks blocks = allocate_blocks(kLargeBlocks * kSmallPerLarge, small);
  trial.sample_memory();
  for (std::size_t at = 0; at < blocks.size(); ++at) {
    if (at % kSmallPerLarge != 0) OK(release(blocks[at]));
  }
  trial.observe("large request", ask_for(trial.share(wanted_share)));
  trial.sample_memory();
  trial.report();
}

// Sizes are spread evenly over their orders of magnitude. Random blocks are freed to keep under `most_live`.
int live_at_random(unsigned seed, int blocks, std::size_t largest, std::size_t most_live,
                   const std::function<void()>& after_allocation) {
  constexpr double kSmallest = 16 * kMiB;
  std::minstd_rand random(seed);
  std::uniform_real_distribution log_size(std::log(kSmallest), std::log(static_cast<double>(largest)));
  std::vector<std::pair<CUdeviceptr, std::size_t>> live;
  std::size_t live_bytes = 0;
  int refused = 0;
  for (int number = 0; number < blocks; ++number) {
    const auto bytes = static_cast<std::size_t>(std::exp(log_size(random)));
    while (live_bytes + bytes > most_live) {
      std::swap(live[random() % live.size()], live.back());
      OK(release(live.back().first));
      live_bytes -= live.back().second;
      live.pop_back();
    }
    CUdeviceptr block = 0;
    // A refused block stays in the list, as a null whose free does nothing, so that the sequence is the same.
    if (cuMemAlloc(&block, bytes) != CUDA_SUCCESS) {
      ++refused;
      block = 0;
    }
    live.emplace_back(block, bytes);
    live_bytes += bytes;
    after_allocation();
  }
  for (const auto& [block, bytes] : live) OK(release(block));
  return refused;
}

void near_capacity() {
  Trial trial;
  int refused = 0;
  for (int round = 0; round < kLoop; ++round)
    refused += live_at_random(1, 160, trial.share(0.08), trial.share(0.86), [&] { trial.sample_memory(); });
  trial.observe("refused", refused);
  trial.sample_memory();
  trial.report();
}

// One thread's miss must not fail because the memory it needs is on its way back from another's.
void near_capacity_in_threads() {
  constexpr unsigned kThreads = 4;
  Trial trial;
  std::atomic<int> refused = 0;
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= kThreads; ++seed) {
    threads.push_back(in_thread([&, seed] {
      refused += live_at_random(seed, 100, trial.share(0.08), trial.share(0.86 / kThreads), [] {});
    }));
  }
  for (std::thread& thread : threads) thread.join();
  trial.observe("refused", refused);
  trial.report();
}

// Each phase leaves the cache memory in a shape that is of no use to the next.
void alternating_phases() {
  Trial trial;
  for (int round = 0; round < 2; ++round) {
    allocate_and_free(2, 100, trial.share(0.006));
    allocate_and_free(2, 1, trial.share(0.6));
    trial.sample_memory();
  }
  trial.observe("large request", ask_for(trial.share(0.88)));
  trial.report();
}

// Finds the largest block by bisection, as a search for a batch size does. Every success is too small for
// the next request, and every failure makes a cache try all that it can.
void probe_for_largest_block() {
  Trial trial;
  allocate(trial.share(0.3));
  double fits = 0;
  double too_large = 1;
  // No request comes within a percent of the limit, so both runs take the same path.
  for (int step = 0; step < 5; ++step) {
    const double middle = (fits + too_large) / 2;
    CUdeviceptr block = 0;
    const bool granted = cuMemAlloc(&block, trial.share(middle)) == CUDA_SUCCESS;
    if (granted) OK(release(block));
    (granted ? fits : too_large) = middle;
  }
  trial.observe("percent found", std::lround(fits * 100));
  trial.report();
}

// A program that sizes its workspace from cuMemGetInfo must be able to have what that promised.
void take_what_is_said_to_be_free() {
  Trial trial;
  allocate_and_free(kLoop, 16, trial.share(0.04));
  allocate_blocks(16, trial.share(0.01));
  std::size_t available = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&available, &total));
  trial.observe("request", ask_for(available - trial.share(0.005)));
  trial.report();
}

// The memory is wanted by an allocator that does not go through the cache.
void stream_ordered_after_cached() {
  Trial trial;
  allocate_and_free(kLoop, 1, trial.share(0.9));
  CUdeviceptr block = 0;
  trial.observe("stream-ordered request", cuMemAllocAsync(&block, trial.share(0.15), trial.stream()));
  OK(cuStreamSynchronize(trial.stream()));
  trial.report();
}

// A block that was freed on a stream is free once the stream has been waited for.
void needed_after_stream_ordered_free() {
  Trial trial;
  allocate_and_free(kLoop, 1, trial.share(0.5));
  const CUdeviceptr block = allocate(trial.share(0.5));
  trial.kernels().delay(trial.stream(), std::chrono::milliseconds(20));
  OK(cuMemFreeAsync(block, trial.stream()));
  OK(cuStreamSynchronize(trial.stream()));
  trial.observe("larger request", ask_for(trial.share(0.7)));
  trial.report();
}

// Returns the block that it gets from the device's heap.
constexpr const char* kKernelThatCallsMalloc = R"(
.version 7.0
.target sm_70
.address_size 64

.extern .func (.param .b64 block) malloc(.param .b64 bytes);

.visible .entry call_malloc(.param .u64 out) {
  .reg .u64 %out, %block;
  ld.param.u64 %out, [out];
  {
    .param .b64 bytes;
    .param .b64 block;
    st.param.b64 [bytes], 64;
    call.uni (block), malloc, (bytes);
    ld.param.b64 %block, [block];
  }
  st.u64 [%out], %block;
  ret;
}
)";

void fill_device_and_free() {
  Blocks blocks;
  for (const std::size_t bytes : {8 * kGiB, 512 * kMiB, 32 * kMiB, kDevicePage}) {
    for (CUdeviceptr block = 0; cuMemAlloc(&block, bytes) == CUDA_SUCCESS;) blocks.push_back(block);
  }
  free_blocks(blocks);
}

// The driver makes the device's heap on first use, and its failure is not the usual out-of-memory error.
void kernel_that_calls_malloc() {
  Trial trial;
  CUdeviceptr out = allocate(sizeof(CUdeviceptr));
  for (int round = 0; round < kLoop; ++round) fill_device_and_free();
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  // Compiling takes long only in the run that fills the driver's cache of compiled code.
  trial.untimed([&] { OK(cuModuleLoadData(&module, kKernelThatCallsMalloc)); });
  OK(cuModuleGetFunction(&kernel, module, "call_malloc"));
  void* argument = &out;
  trial.observe("launch", cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, trial.stream(), &argument, nullptr));
  trial.observe("wait", cuStreamSynchronize(trial.stream()));
  CUdeviceptr block = 0;
  OK(cuMemcpyDtoH(&block, out, sizeof(block)));
  trial.observe("got a block", block != 0 ? 1 : 0);
  trial.report();
}

}  // namespace

Loads capacity_loads() {
  return {{"strand", [] { strand(kOneOff, 0.45); }},
          {"strand-earned", [] { strand(kLoop, 0.45); }},
          // 7.3% survives, so this needs just under the 90% that must always fit.
          {"strand-to-the-limit", [] { strand(kLoop, 0.82); }},
          {"near-capacity", near_capacity},
          {"near-capacity-threads", near_capacity_in_threads},
          {"alternating-phases", alternating_phases},
          {"probe-largest", probe_for_largest_block},
          {"take-reported-free", take_what_is_said_to_be_free},
          {"other-allocator", stream_ordered_after_cached},
          {"after-stream-free", needed_after_stream_ordered_free},
          {.name = "kernel-malloc", .run = kernel_that_calls_malloc, .needs_gpu = true}};
}
