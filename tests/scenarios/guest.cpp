// Beside other libraries, and among the program's threads.
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "tests/scenarios/scenario.h"
#include "tests/scenarios/staging.h"
#include "tests/support/unhooked.h"

namespace {

CUresult export_widened(CUdeviceptr address, std::size_t bytes) {
  constexpr std::size_t kHostPage = 4 * kKiB;
  const CUdeviceptr start = address / kHostPage * kHostPage;
  const std::size_t size = (address + bytes + kHostPage - 1) / kHostPage * kHostPage - start;
  int descriptor = -1;
  const CUresult result =
      cuMemGetHandleForAddressRange(&descriptor, start, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
  if (result == CUDA_SUCCESS) close(descriptor);
  return result;
}

}  // namespace

SCENARIO(widened_dma_buf_ranges) {
  std::vector<std::pair<CUdeviceptr, std::size_t>> blocks;
  for (std::size_t bytes = 8000; bytes < 208'000; bytes += 1000) blocks.emplace_back(allocate(bytes), bytes);
  for (std::size_t at = 0; at < blocks.size(); at += 2) OK(cuMemFree(blocks[at].first));
  for (std::size_t at = 1; at < blocks.size(); at += 2)
    OK(export_widened(blocks[at].first, blocks[at].second));
  EXPECT_EQ(export_widened(blocks[100].first + 8 * kKiB, 4 * kKiB), CUDA_ERROR_INVALID_VALUE);
  for (std::size_t at = 1; at < blocks.size(); at += 2) OK(cuMemFree(blocks[at].first));
  // Every page had an exported block in it, so none is kept.
  eventually([] { return stats_of().reserved_bytes == 0; });
}

SCENARIO(export_from_preallocated_memory) {
  CUipcMemHandle handle{};
  for (const std::size_t bytes : {4 * kMiB, 16 * kMiB}) OK(cuIpcGetMemHandle(&handle, allocate(bytes)));
  EXPECT_EQ(stats_of().hits, 1);
}

SCENARIO(small_exports_reach_no_driver) {
  allocate(512);
  CUipcMemHandle handle{};
  long allocations = 0;
  for (int round = 0; round < 200; ++round) {
    if (round == 1) allocations = sim_calls("cuMemAlloc_v2");
    const CUdeviceptr block = allocate(4 * kKiB);
    OK(cuIpcGetMemHandle(&handle, block));
    OK(cuMemFree(block));
  }
  EXPECT_EQ(sim_calls("cuMemAlloc_v2"), allocations);
}

SCENARIO(an_unseen_capture_survives) {
  CUstream stream = CU_STREAM_PER_THREAD;
  const std::string kind = std::getenv("STREAM");
  if (kind != "per-thread") OK(cuStreamCreate(&stream, kind == "blocking" ? 0 : CU_STREAM_NON_BLOCKING));
  const std::array blocks{allocate(64 * kMiB), allocate(16 * kMiB, Memory::pinned)};
  OK(unhooked<decltype(cuStreamBeginCapture)>("cuStreamBeginCapture_v2")(stream,
                                                                         CU_STREAM_CAPTURE_MODE_RELAXED));
  OK(cuMemFree(blocks[0]));
  OK(release(blocks[1], Memory::pinned));
  // A deferred free stays pending until a later one waits.
  eventually([] { return cache(kKiB), stats_of().reserved_bytes <= 2 * kMiB; });
  CUgraph graph = nullptr;
  OK(cuStreamEndCapture(stream, &graph));
}

SCENARIO(any_failure_for_want_of_memory_is_retried) {
  CUfunction kernel = load_kernel("delay");
  std::uint64_t nanoseconds = 0;
  void* arguments = &nanoseconds;
  for (const CUresult error :
       {CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_UNKNOWN}) {
    keep_cached(4 * kGiB);
    OK(cuLaunchKernel(kernel, 100, error, 1, 1, 1, 1, 0, nullptr, &arguments, nullptr));
  }
  // A copy can be the first use of a thread's own stream, which the driver has to make.
  const CUdeviceptr word = allocate(4);
  for (int again = 0; again < 2; ++again) cache(4 * kGiB - 2 * kMiB);
  OK(cuMemsetD8Async(word, 0, 4, CU_STREAM_PER_THREAD));
  OK(cuMemFree(word));
  OK(API(cupool_empty_cache)(nullptr));
  // An error that has nothing to do with memory leaves the cache alone.
  keep_cached(kGiB);
  EXPECT_EQ(cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, &arguments, nullptr),
            CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(sim_used(0), kGiB);
}

SCENARIO(no_hook_is_a_cancellation_point) {
  bool finished = false;
  in_thread([&] {
    OK(pthread_cancel(pthread_self()));
    CUdeviceptr refused = 0;
    for (const Memory kind : kBothKinds) {
      cache(256 * kMiB, kind);
      keep_cached(16 * kMiB, kind);
      EXPECT_EQ(try_allocate(kind, 1024 * kGiB, refused), CUDA_ERROR_OUT_OF_MEMORY);
    }
    allocate(3 * kGiB);
    EXPECT_EQ(cuMemAlloc(&refused, 3 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
    OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr));
    finished = true;
  }).join();
  EXPECT(finished);
}

SCENARIO(waits_follow_the_scheduling_flags) {
  const HeldStream held;
  cache(kKiB);
  OK(cuCtxSetFlags(CU_CTX_SCHED_BLOCKING_SYNC));
  const CUdeviceptr block = allocate(kKiB);
  held.hold();
  std::thread ending([&] {
    eventually([] { return sim_calls("blocking event") != 0; });
    held.let_go();
  });
  OK(cuMemFree(block));
  ending.join();
}

SCENARIO(own_threads_keep_the_process_s_cores) {
  cpu_set_t all;
  OK(sched_getaffinity(0, sizeof(all), &all));
  in_thread([] {
    stay_on_this_core();
    const sched_param none{};
    OK(sched_setscheduler(0, SCHED_BATCH, &none));
    cache(kKiB);
  }).join();
  const auto own_threads = [&] {
    int found = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string name;
      if (!std::getline(std::ifstream(task.path() / "comm"), name) || !name.starts_with("cupool-")) continue;
      const pid_t thread = std::stoi(task.path().filename());
      cpu_set_t cores;
      OK(sched_getaffinity(thread, sizeof(cores), &cores));
      EXPECT(CPU_EQUAL(&cores, &all));
      EXPECT_EQ(sched_getscheduler(thread), sched_getscheduler(0));
      ++found;
    }
    return found;
  };
  eventually([&] { return own_threads() == 3; });
}

SCENARIO(freed_pinned_memory_is_not_registered) {
  const std::array blocks{allocate(4 * kKiB, Memory::pinned), allocate(4 * kKiB, Memory::pinned)};
  OK(release(blocks[1], Memory::pinned));
  EXPECT_EQ(cuMemHostUnregister(pointer_to(blocks[0])), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemHostUnregister(pointer_to(blocks[1])), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

SCENARIO(forks_strand_little_pinned_memory) {
  std::size_t live = 0;
  for (const std::size_t bytes : {4 * kKiB, 2 * kMiB}) {
    for (int round = 0; round < 40; ++round, live += bytes) {
      allocate(bytes, Memory::pinned);
      OK(status_of_child([] { return true; }));
    }
    EXPECT(sim_used(-1) < live + 32 * kMiB);
  }
}
