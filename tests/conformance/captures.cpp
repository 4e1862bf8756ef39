#include "tests/conformance/observe.h"

namespace {

template <typename Call>
void observe_during_capture(const std::string& what, CUstream stream, CUstreamCaptureMode mode,
                            bool other_thread, Call call) {
  CUresult result = CUDA_SUCCESS;
  OK(cuStreamBeginCapture(stream, mode));
  if (other_thread) {
    in_thread([&] { result = call(); }).join();
  } else {
    result = call();
  }
  CUgraph graph = nullptr;
  const CUresult ended = cuStreamEndCapture(stream, &graph);
  observe("capture mode " + std::to_string(mode) + (other_thread ? " other thread " : " same thread ") + what,
          result, ended);
}

void observe_mode(const Kernels& kernels, CUstreamCaptureMode mode, bool other_thread, Memory kind) {
  static std::size_t never_seen = 64 * kMiB;
  static CUstream stream = create_stream();
  static CUstream beside = create_stream();
  const auto during = [&](const std::string& what, auto call) {
    observe_during_capture(name_of(kind) + " " + what, stream, mode, other_thread, call);
  };
  CUdeviceptr block = allocate(4 * kKiB, kind);
  OK(release(allocate(4 * kKiB, kind), kind));
  CUdeviceptr out = 7;
  during("warm allocation", [&] { return try_allocate(kind, 4 * kKiB, out); });
  observe("its output", out == 0, out == 7);
  during("cold allocation", [&] { return try_allocate(kind, never_seen += 2 * kMiB, out); });
  during("two allocations", [&] {
    try_allocate(kind, 4 * kKiB, out);
    return try_allocate(kind, 4 * kKiB, out);
  });
  during("bad free", [&] { return release(block + 8, kind); });
  kernels.delay(beside, kLongKernel / 5);
  during("free", [&] { return release(block, kind); });
  observe("block remains, or the free waited",
          is_allocated(block) ? "remains" : std::to_string(cuStreamQuery(beside)));
  OK(cuCtxSynchronize());
}

}  // namespace

void observe_captures() {
  const Kernels kernels;
  for (const auto mode :
       {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_RELAXED}) {
    for (const bool other_thread : {false, true}) {
      for (const Memory kind : kBothKinds) observe_mode(kernels, mode, other_thread, kind);
    }
  }

  CUstream stream = create_stream();
  CUdeviceptr block = allocate(4 * kKiB);
  observe_during_capture("made relaxed", stream, CU_STREAM_CAPTURE_MODE_GLOBAL, true, [&] {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    return cuMemFree(block);
  });

  block = allocate(4 * kKiB);
  CUgraph graph = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  in_thread([&] {
    observe("capture ended from the wrong thread", cuStreamEndCapture(stream, &graph));
    observe("free after that", cuMemFree(block));
  }).join();
  observe("capture ended from its own", cuStreamEndCapture(stream, &graph));

  block = allocate(4 * kKiB);
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  observe("capturing stream destroyed", cuStreamDestroy(stream));
  observe("free after that", cuMemFree(block));
}
