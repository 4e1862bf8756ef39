// Frees a block during a capture that a newer driver's function has begun, and another after its end.
#include "tests/guests/routes.h"
#include "tests/sim/control.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" CUresult cuStreamBeginCaptureToFuture(CUstream, CUstreamCaptureMode, CUgraph, void*, void*);

// new_captures ROUTE FUNCTION. The route `name` is only for cuStreamBeginCaptureToFuture.
int main(int count, char** arguments) {
  EXPECT(count == 3);
  const std::string_view route = arguments[1];
  const std::string name = arguments[2];
  use_primary_context();
  const std::array blocks{allocate(kKiB), allocate(kKiB), allocate(kKiB)};
  CUstream stream = create_stream();
  // The longest of the signatures. On the simulated driver the others ignore all but the stream.
  using Begin = CUresult(CUstream, CUstreamCaptureMode, CUgraph, void*, void*);
  auto* begin =
      route == "name" ? &cuStreamBeginCaptureToFuture : by_route<Begin>(route, name, kFutureVersion);
  if (begin == nullptr) {
    std::puts("not found");
    return 0;
  }

  OK(begin(stream, CU_STREAM_CAPTURE_MODE_RELAXED, nullptr, nullptr, nullptr));
  const CUresult freed = cuMemFree(blocks[0]);
  CUgraph graph = nullptr;
  const CUresult ended = name.ends_with("Cig") ? by_route<CUresult(CUstream)>(
                                                     route, "cuStreamEndCaptureToCig", kFutureVersion)(stream)
                                               : cuStreamEndCapture(stream, &graph);

  // While cupool counts a capture, it waits through a real free.
  const long before = sim_calls("cuMemFree_v2");
  OK(cuMemFree(blocks[1]));
  std::printf("free gave %d and capture %d; real frees afterwards: %ld\n", freed, ended,
              sim_calls("cuMemFree_v2") - before);
}
