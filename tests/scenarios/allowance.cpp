// Corners of the allowance that need the simulated driver. tests/answers/capacity.cpp has the main cases.
#include <sys/wait.h>

#include "tests/scenarios/scenario.h"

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
