// Calls that a signal handler, or a tool's callback, makes while its thread holds one of cupool's locks.
#include <barrier>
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

// Every allocation asks for the driver's verdict by a free of null, with no lock held.
SCENARIO(a_handler_frees_inside_one_of_cupools_frees) {
  static const CUdeviceptr first_in_its_page = allocate(kKiB);
  const CUdeviceptr second = allocate(kKiB);
  interrupt("verdict", [](int) { OK(cuMemFree(first_in_its_page)); });
  const CUdeviceptr third = allocate(kKiB);
  EXPECT_EQ(stats_of().frees, 1);
  for (const CUdeviceptr block : {second, third}) OK(cuMemsetD8(block, 1, kKiB));
}

SCENARIO(a_callback_ends_one_context_inside_the_end_of_another) {
  use_primary_context(1);
  cache(4 * kMiB);
  CUcontext dying = create_context();
  cache(kKiB);
  interrupt("cuCtxDestroy_v2", [](int) { OK(cuDevicePrimaryCtxRelease(1)); });
  OK(cuCtxDestroy(dying));
  use_primary_context(1);
  OK(cuMemsetD8(allocate(4 * kMiB), 1, kKiB));
}

SCENARIO(a_callback_frees_another_contexts_block_inside_a_reset) {
  static const CUdeviceptr block = allocate(4 * kMiB);
  static CUcontext owner = use_primary_context();
  use_primary_context(1);
  cache(kKiB);
  interrupt("cuDevicePrimaryCtxReset_v2", [](int) {
    OK(cuCtxPushCurrent(owner));
    OK(cuMemFree(block));
    OK(cuCtxPopCurrent(&owner));
  });
  OK(cuDevicePrimaryCtxReset(1));
  EXPECT_EQ(stats_of().allocated_bytes, 0);
}

// With a second context, only a real free waits for every user of managed memory.
SCENARIO(contexts_that_a_handler_makes_and_ends_leave_no_trace) {
  begin_managed_pooling();
  const CUdeviceptr managed = allocate(4 * kMiB, Memory::managed);
  run_inside_a_lock(
      [](int) {
        CUcontext primary = nullptr;
        OK(cuDevicePrimaryCtxRetain(&primary, 0));
        OK(cuDevicePrimaryCtxRelease(0));
        OK(cuCtxDestroy(create_context()));
        CUcontext current = nullptr;
        OK(cuCtxGetCurrent(&current));
        EXPECT(current == primary);
      },
      create_stream());
  use_primary_context(1);
  CUstream busy = create_stream();
  const Kernels kernels;
  kernels.delay(busy, 100ms);
  OK(cuMemFree(managed));
  OK(cuStreamQuery(busy));
}

SCENARIO(a_handler_frees_beside_another_threads_capture) {
  static const CUdeviceptr block = allocate(4 * kMiB);
  const CUdeviceptr trimmed = allocate(4 * kMiB);
  CUstream stream = create_stream();
  CUstream capturing = create_stream();
  std::barrier turns(2);
  std::thread other = in_thread([&] {
    CUgraph graph = nullptr;
    OK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    turns.arrive_and_wait();
    turns.arrive_and_wait();
    OK(cuStreamEndCapture(capturing, &graph));
  });
  turns.arrive_and_wait();
  interrupt("cuEventRecord", [](int) { OK(cuMemFree(block)); });
  OK(cuMemFreeAsync(trimmed, stream));
  EXPECT_EQ(stats_of().frees, 2);
  turns.arrive_and_wait();
  other.join();
}

SCENARIO(what_is_postponed_in_cupools_own_function_is_done_at_its_end) {
  static const CUdeviceptr block = allocate(4 * kMiB);
  cache(8 * kMiB);
  interrupt("cuMemFreeAsync", [](int) { OK(cuMemFree(block)); });
  OK(API(cupool_empty_cache)(nullptr));
  EXPECT_EQ(stats_of().allocated_bytes, 0);
}

SCENARIO(a_handler_gets_zeros_from_the_default_pool) {
  static CUstream stream = create_stream();
  static CUdeviceptr block = 0;
  const CUdeviceptr freed_inside_a_lock = allocate(4 * kMiB);
  OK(cuMemAllocAsync(&block, 64 * kMiB, stream));
  OK(cuMemsetD8Async(block, 7, 64 * kMiB, stream));
  OK(cuMemFreeAsync(block, stream));
  OK(cuStreamSynchronize(stream));
  block = 0;
  interrupt("cuEventRecord", [](int) { OK(cuMemAllocAsync(&block, 64 * kMiB, stream)); });
  OK(cuMemFreeAsync(freed_inside_a_lock, stream));
  OK(cuStreamSynchronize(stream));
  char first = 1;
  OK(cuMemcpyDtoH(&first, block, 1));
  EXPECT_EQ(first, 0);
}

SCENARIO(a_handler_gets_the_memory_that_it_frees) {
  static const std::size_t most = reported_free() / 8 * 5;
  // The first is left to the driver. The second has a size that has come before, so it is the pool's.
  static const std::array blocks{allocate(most / 4), allocate(most / 4), allocate(most / 2)};
  run_inside_a_lock(
      [](int) {
        for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
        OK(cuMemFree(allocate(most / 5 * 7)));
      },
      create_stream());
  EXPECT_EQ(stats_of().allocated_bytes, 0);
}

SCENARIO(a_handler_gets_its_own_blocks_back) {
  allocate(256 * kMiB);
  run_inside_a_lock(
      [](int) {
        for (int round = 0; round < 8; ++round) OK(cuMemFree(allocate(kGiB)));
      },
      create_stream());
}

SCENARIO(what_a_handler_makes_after_a_reset_lasts) {
  static CUdeviceptr block = 0;
  static CUstream stream = nullptr;
  static CUcontext interrupted = use_primary_context(0);
  use_primary_context(1);
  static const CUdeviceptr freed = allocate(4 * kMiB);
  for (const Memory kind : {Memory::device, Memory::pinned, Memory::managed}) allocate(kKiB, kind);
  OK(cuCtxSetCurrent(interrupted));
  run_inside_a_lock(
      [](int) {
        use_primary_context(1);
        OK(cuMemFreeAsync(freed, nullptr));
        OK(cuDevicePrimaryCtxReset(1));
        use_primary_context(1);
        block = allocate(4 * kMiB);
        stream = create_stream();
        OK(cuMemsetD8(block, 7, 1));
        OK(cuCtxSetCurrent(interrupted));
      },
      create_stream());
  use_primary_context(1);
  char first = 0;
  OK(cuMemcpyDtoHAsync(&first, block, 1, stream));
  OK(cuStreamSynchronize(stream));
  EXPECT_EQ(first, 7);
  for (const Memory kind : {Memory::device, Memory::pinned, Memory::managed})
    EXPECT_EQ(stats_of(kind).allocated_bytes, 0);
}

SCENARIO(a_handler_gets_nothing_that_its_reset_is_yet_to_destroy) {
  allocate(kKiB);
  cache(8 * kMiB);
  interrupt("cuMemFreeAsync", [](int) {
    OK(cuDevicePrimaryCtxReset(0));
    CUdeviceptr block = 0;
    CUcontext context = nullptr;
    EXPECT_EQ(cuMemAlloc(&block, kMiB), CUDA_ERROR_NOT_PERMITTED);
    EXPECT_EQ(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_NOT_PERMITTED);
  });
  OK(API(cupool_empty_cache)(nullptr));
  EXPECT_EQ(stats_of().allocated_bytes, 0);
  use_primary_context();
  OK(cuMemsetD8(allocate(kMiB), 7, 1));
}

SCENARIO(a_callback_exports_a_block_of_the_context_that_ends) {
  CUcontext dying = create_context();
  static const CUdeviceptr block = allocate(4 * kMiB);
  static CUresult result = CUDA_ERROR_UNKNOWN;
  interrupt("cuCtxDestroy_v2", [](int) {
    CUipcMemHandle handle;
    result = cuIpcGetMemHandle(&handle, block);
  });
  OK(cuCtxDestroy(dying));
  OK(result);
}

SCENARIO(a_handler_destroys_the_context_that_cupool_works_in) {
  static CUcontext other = create_context();
  cache(8 * kMiB);
  OK(cuCtxPopCurrent(&other));
  interrupt("cuMemFreeAsync", [](int) { OK(cuCtxDestroy(other)); });
  OK(API(cupool_empty_cache)(nullptr));
  EXPECT_EQ(sim_own_calls("cuCtxDestroy_v2"), 1);
  allocate(kKiB);
}
