// Calls that a signal handler, or a tool's callback, makes while its thread holds one of cupool's locks.
#include <csignal>

#include "tests/scenarios/scenario.h"

namespace {

// Runs `handler` as the calling thread next enters that function of the driver.
void interrupt(const char* function, void (*handler)(int)) {
  std::signal(SIGUSR1, handler);
  sim_raise_in(function, SIGUSR1);
}

// cupool holds a lock in each of the driver's functions that INTERRUPTED may name.
void run_inside_a_lock(void (*handler)(int), CUstream stream) {
  const std::array blocks{allocate(4 * kMiB), allocate(4 * kMiB)};
  interrupt(std::getenv("INTERRUPTED"), handler);
  OK(cuMemFreeAsync(blocks[0], stream));
  OK(cuMemFree(blocks[1]));
  allocate_free_and_synchronize(2 * kGiB, stream);
}

}  // namespace

SCENARIO(a_handler_exits_inside_a_lock) {
  static const CUdeviceptr result = allocate(4 * kMiB);
  static const CUdeviceptr download = allocate(kKiB, Memory::pinned);
  static const Kernels kernels;
  static CUstream stream = create_stream();
  OK(cuMemsetD8(result, 7, kKiB));
  OK(std::atexit([] {
    kernels.delay(stream, 50ms);
    OK(cuMemcpyDtoHAsync(pointer_to(download), result, kKiB, stream));
    OK(cuMemFree(result));
    EXPECT_EQ(*pointer_to(download), 7);
    OK(cuMemFree(allocate(reported_free() / 1000)));
    OK(cuStreamDestroy(stream));
    OK(cuDevicePrimaryCtxReset(0));
  }));
  run_inside_a_lock([](int) { std::exit(3); }, stream);
  std::abort();
}

SCENARIO(what_a_handler_ends_inside_a_lock_is_gone_afterwards) {
  static const std::array on_device{allocate(kKiB), allocate(4 * kMiB), allocate(8 * kMiB, Memory::managed)};
  static const CUdeviceptr on_stream = allocate(6 * kMiB);
  static const CUdeviceptr pinned = allocate(kKiB, Memory::pinned);
  static CUstream stream = create_stream();
  static CUcontext second = nullptr;
  OK(cuDevicePrimaryCtxRetain(&second, 1));
  run_inside_a_lock(
      [](int) {
        for (const CUdeviceptr block : on_device) OK(cuMemFree(block));
        OK(release(pinned, Memory::pinned));
        OK(cuMemFreeAsync(on_stream, stream));
        OK(cuStreamDestroy(stream));
        OK(cuDevicePrimaryCtxRelease(1));
        EXPECT_EQ(cuMemFree(512), CUDA_ERROR_INVALID_VALUE);
      },
      create_stream());
  OK(cuCtxSynchronize());
  for (const Memory kind : {Memory::device, Memory::pinned, Memory::managed})
    EXPECT_EQ(stats_of(kind).allocated_bytes, 0);
  EXPECT_EQ(sim_own_calls("cuStreamDestroy_v2"), 1);
  EXPECT_EQ(sim_own_calls("cuDevicePrimaryCtxRelease_v2"), 1);
  OK(cuMemFree(allocate(8 * kMiB, Memory::managed)));
}

// As a profiler does when it is told that a context is about to be destroyed.
SCENARIO(a_callback_frees_inside_the_end_of_a_context) {
  static const CUdeviceptr of_the_primary = allocate(4 * kMiB);
  static const CUdeviceptr on_the_dying_stream = allocate(4 * kMiB);
  CUcontext dying = create_context();
  static const CUdeviceptr of_the_dying = allocate(4 * kMiB);
  static CUstream stream = create_stream();
  interrupt("cuCtxDestroy_v2", [](int) {
    OK(cuMemFree(of_the_primary));
    OK(cuMemFree(of_the_dying));
    OK(cuMemFreeAsync(on_the_dying_stream, stream));
    OK(cuStreamDestroy(stream));
  });
  OK(cuCtxDestroy(dying));
  EXPECT_EQ(stats_of().allocated_bytes, 0);
  EXPECT_EQ(stats_of().frees, 2);
  EXPECT_EQ(sim_own_calls("cuStreamDestroy_v2"), 0);
}
