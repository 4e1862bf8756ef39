// Corners of the allowance that need the simulated driver. tests/answers/capacity.cpp has the main cases.
#include <sys/wait.h>

#include "tests/scenarios/scenario.h"
#include "tests/support/processes.h"

// With an allowance of 64 MiB or more on the host.
SCENARIO(small_pinned_blocks_leave_a_full_cache_alone) {
  std::vector<CUdeviceptr> blocks(20);
  for (CUdeviceptr& block : blocks) block = allocate(64 * kMiB, Memory::pinned);
  for (const CUdeviceptr block : blocks) OK(release(block, Memory::pinned));
  const std::uint64_t cached = stats_of(Memory::pinned).cached_bytes;
  EXPECT(cached != 0 && cached <= kGiB);
  for (int count = 0; count < 16; ++count) allocate(4 * kKiB, Memory::pinned);
  // The host's available memory may have fallen meanwhile, and with it the allowance.
  EXPECT(stats_of(Memory::pinned).cached_bytes >= cached / 2);
}

SCENARIO(managed_memory_reads_as_free_between_another_threads_launches) {
  const Kernels kernels;
  begin_managed_pooling();
  std::size_t before = 0;
  OK(cuMemGetInfo(&before, nullptr));
  sleep_ms(20);
  keep_cached(32 * kMiB, Memory::managed);
  in_thread([&] { kernels.delay(create_stream(), 0ns); }).join();
  OK(cuCtxSynchronize());
  std::size_t after = 0;
  OK(cuMemGetInfo(&after, nullptr));
  EXPECT_EQ(after, before);
}

// On a device without memory pools, whose cache can go back only through a wait for the GPU.
SCENARIO(a_refused_call_on_the_host_waits_for_no_kernel) {
  const HeldStream held;
  keep_cached(16 * kMiB);
  std::vector<char> memory(kMiB);
  held.hold();
  sim_arm(true);
  EXPECT_EQ(cuMemHostRegister(memory.data(), memory.size(), 0), CUDA_ERROR_OUT_OF_MEMORY);
  held.let_go();
}

SCENARIO(preallocated_memory_stays_exempt_after_a_fork) {
  cache(kMiB, Memory::pinned);
  const Kernels kernels;
  CUstream stream = create_stream();
  kernels.delay(stream, 2s);
  const pid_t child = fork();
  if (child == 0) _exit(0);
  waitpid(child, nullptr, 0);
  OK(API(cupool_check)());
}

// The allowance holds one of them.
SCENARIO(large_blocks_beyond_the_allowance_go_back_uncleared) {
  std::vector<CUdeviceptr> blocks(8);
  for (CUdeviceptr& block : blocks) block = allocate(128 * kMiB);
  for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
  EXPECT_EQ(stats_of().cached_bytes, 128 * kMiB);
  EXPECT_EQ(sim_calls("cuMemsetD8Async"), 1);
}

SCENARIO(the_managed_cache_is_no_larger_than_a_query_can_empty) {
  begin_managed_pooling();
  std::vector<CUdeviceptr> blocks(20);
  for (CUdeviceptr& block : blocks) block = allocate(32 * kMiB, Memory::managed);
  for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
  EXPECT_EQ(stats_of(Memory::managed).cached_bytes,
            std::getenv("CUPOOL_CACHE_LIMIT") ? 640 * kMiB : 320 * kMiB);
}

SCENARIO(evicted_pinned_pages_leave_the_process) {
  const std::size_t before = resident_bytes();
  for (std::size_t bytes = 20 * kMiB; bytes <= 40 * kMiB; bytes += 2 * kMiB) cache(bytes, Memory::pinned);
  eventually([&] { return resident_bytes() <= before + 80 * kMiB; });
}
