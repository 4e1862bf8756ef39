// Graph captures, which most ways of waiting for the GPU would break.
#include "tests/awkward/loads.h"
#include "tests/awkward/trial.h"

namespace {

// The driver's own functions stand in for a way to capture that is newer than cupool.
void during_unseen_capture(Trial& trial, CUstreamCaptureMode mode, const std::function<void()>& body) {
  OK(unhooked<decltype(cuStreamBeginCapture)>("cuStreamBeginCapture_v2")(trial.stream(), mode));
  trial.kernels().delay(trial.stream(), {});
  body();
  CUgraph graph = nullptr;
  trial.observe("end of capture",
                unhooked<decltype(cuStreamEndCapture)>("cuStreamEndCapture")(trial.stream(), &graph));
}

void free_in_unseen_capture() {
  Trial trial;
  allocate_and_free(kLoop, 1, 4 * kMiB);
  const CUdeviceptr block = allocate(4 * kMiB);
  // Only the relaxed mode allows the capturing thread a free.
  during_unseen_capture(trial, CU_STREAM_CAPTURE_MODE_RELAXED,
                        [&] { trial.observe("free", release(block)); });
  trial.report();
}

void idle_in_unseen_capture() {
  Trial trial;
  allocate_and_free(kLoop, 4, 64 * kMiB);
  allocate_and_free(kLoop, 1, 4 * kMiB, Memory::pinned);
  during_unseen_capture(trial, CU_STREAM_CAPTURE_MODE_GLOBAL, [] { sleep_ms(kIdleWaitMs); });
  trial.report();
}

void small_pairs_while_another_thread_captures() {
  Trial trial;
  allocate(512);  // Keeps the driver's page mapped, which is its best case.
  OK(cuStreamBeginCapture(trial.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  trial.kernels().delay(trial.stream(), {});
  in_thread([&] { trial.repeat(16, [] { OK(release(allocate(4 * kKiB))); }); }).join();
  CUgraph graph = nullptr;
  trial.observe("end of capture", cuStreamEndCapture(trial.stream(), &graph));
  trial.report();
}

}  // namespace

Loads capture_loads() {
  return {{"unseen-capture-free", free_in_unseen_capture},
          {"unseen-capture-idle", idle_in_unseen_capture, {kEarlyIdleRelease}},
          {"pairs-beside-capture", small_pairs_while_another_thread_captures}};
}
