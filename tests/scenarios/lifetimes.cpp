// Releases that the driver refuses, and contexts and processes that end beside other threads' calls.
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/scenarios/scenario.h"

// One of the driver calls of an allocation that evicts fails. Prints "complete" if none was left to fail.
SCENARIO(a_refused_release_waits_for_no_kernel) {
  const HeldStream held;
  keep_cached(500 * kMiB);
  held.hold();
  CUdeviceptr block = 0;
  sim_arm(true);
  const CUresult result = cuMemAlloc(&block, 900 * kMiB);
  if (!sim_arm(false)) std::puts("complete");
  held.let_go();
  if (result == CUDA_SUCCESS) OK(cuMemFree(block));
  OK(API(cupool_empty_cache)(nullptr));
  EXPECT_EQ(sim_used(0), 0);
  // Shows that the budget has had every byte back.
  allocate(2 * kGiB);
}

SCENARIO(a_capture_begins_while_another_context_ends) {
  CUcontext ending = create_context();
  const HeldStream held;
  held.hold();
  std::thread destroyer([ending] { OK(cuCtxDestroy(ending)); });
  eventually([] { return sim_calls("cuCtxDestroy_v2") != 0; });
  use_primary_context();
  CUstream stream = create_stream();
  CUgraph graph = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  OK(cuStreamEndCapture(stream, &graph));
  held.let_go();
  destroyer.join();
}

// The system call runs no fork handlers, as _Fork() and clone() do not.
SCENARIO(a_child_without_fork_handlers_exits) {
  cache(kKiB);
  // Gives cupool's threads time to set up what the child lacks. Too little can only hide a fault.
  sleep_ms(100);
  const auto child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, nullptr, nullptr, nullptr, nullptr));
  if (child == 0) std::exit(0);
  int status = -1;
  waitpid(child, &status, 0);
  OK(status);
}

SCENARIO(a_stuck_stream_free_is_waited_for_once) {
  const HeldStream held;
  allocate(3 * kGiB);
  const CUdeviceptr small = allocate(4 * kMiB);
  held.hold();
  OK(cuMemFreeAsync(small, held.stream));
  CUdeviceptr refused = 0;
  EXPECT_EQ(cuMemAlloc(&refused, 2 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  // A wait asks many thousand times.
  const long queries = sim_own_calls("cuEventQuery");
  EXPECT_EQ(cuMemAlloc(&refused, 2 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT(sim_own_calls("cuEventQuery") - queries < 1000);
  held.let_go();
}

// Prints the result of a call that lacks memory once, when no neighbour has any left to give.
SCENARIO(memory_comes_free_before_the_neighbours_are_asked) {
  CUdeviceptr block = 0;
  EXPECT_EQ(cuMemAllocAsync(&block, 4 * kGiB, nullptr), CUDA_ERROR_OUT_OF_MEMORY);
  sim_arm(true);
  const CUresult result = cuMemAllocAsync(&block, kMiB, nullptr);
  EXPECT(sim_arm(false));
  std::printf("%d\n", result);
}
