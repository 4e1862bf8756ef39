// Programs that manage their own threads: cancellation, affinity and how to wait.
#include <pthread.h>

#include <algorithm>
#include <ctime>

#include "tests/awkward/loads.h"
#include "tests/awkward/trial.h"

namespace {

void allocate_with_cancellation_pending() {
  Trial trial;
  CUresult result = CUDA_ERROR_UNKNOWN;  // Stays so if the thread is cancelled inside the call.
  in_thread([&] {
    OK(pthread_cancel(pthread_self()));
    CUdeviceptr block = 0;
    result = try_allocate(Memory::pinned, 4 * kKiB, block);
    OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr));
  }).join();
  trial.observe("allocation", result);
  trial.report();
}

Seconds cpu_time_of_this_thread() {
  timespec time{};
  OK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time));
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// The program asks to sleep in its waits only after a cache has seen a free, and has chosen how to wait.
void free_under_blocking_sync() {
  Trial trial;
  allocate_and_free(kLoop, 1, 4 * kMiB);
  const auto set_flags = look_up<decltype(cuDevicePrimaryCtxSetFlags)>("cuDevicePrimaryCtxSetFlags_v2");
  trial.observe("set flags", set_flags(0, CU_CTX_SCHED_BLOCKING_SYNC));
  const CUdeviceptr block = allocate(4 * kMiB);
  trial.kernels().delay(trial.stream(), std::chrono::milliseconds(150));
  const Seconds before = cpu_time_of_this_thread();
  OK(release(block));
  trial.note_operation("cpu", cpu_time_of_this_thread() - before);
  trial.observe("stream after the free", cuStreamQuery(trial.stream()));
  trial.report();
}

// A thread that cupool starts from here would inherit the one core, and take turns on it with the program.
void poll_on_one_core() {
  Trial trial;
  stay_on_this_core();
  allocate_and_free(kLoop, 32, trial.share(0.005));
  const auto launch_and_poll = [&] {
    trial.kernels().delay(trial.stream(), {});
    while (cuStreamQuery(trial.stream()) == CUDA_ERROR_NOT_READY) {
    }
  };
  Seconds worst{};
  for (const auto end = Clock::now() + std::chrono::milliseconds(kIdleWaitMs); Clock::now() < end;)
    worst = std::max(worst, time_of(launch_and_poll));
  trial.note_worst_launch(worst);
  trial.observe("stream", cuStreamQuery(trial.stream()));
  trial.report();
}

}  // namespace

Loads guest_loads() {
  return {{"pending-cancellation", allocate_with_cancellation_pending},
          {.name = "blocking-sync", .run = free_under_blocking_sync, .needs_gpu = true},
          {"one-core", poll_on_one_core},
          {"one-core-release", poll_on_one_core, {kEarlyIdleRelease}}};
}
