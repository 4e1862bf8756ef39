// Counts graph captures, so that cupool's barriers keep clear of them.
#include "shim/interpose/define_hook.h"
#include "shim/memory/captures.h"
#include "shim/memory/contexts.h"

namespace cupool {
namespace {

template <typename Function, typename... Rest>
CUresult begin_capture(Function next, CUstream stream, Rest... rest) {
  add_capture(next.explicit_stream(stream));
  for_each_context([](Context& context) { context.barrier().let_capture_begin(); });
  const CUresult result = next(stream, rest...);
  if (result != CUDA_SUCCESS) remove_capture(next.explicit_stream(stream));
  return result;
}

// The result does not tell: an invalidated capture ends with an error, and an end on a joined stream leaves
// it open.
CUresult end_capture(Next<driver::cuStreamEndCapture> next, CUstream stream, CUgraph* graph) {
  const CUresult result = next(stream, graph);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (result != CUDA_SUCCESS) driver::cuStreamIsCapturing(next.explicit_stream(stream), &status);
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) remove_capture(next.explicit_stream(stream));
  return result;
}

CUresult stream_destroy(Next<driver::cuStreamDestroy_v2> next, CUstream stream) {
  // Asked first, since afterwards the handle may be another capturing stream's.
  const bool capturing = is_capturing(stream);
  const CUresult result = next(stream);
  if (result == CUDA_SUCCESS && capturing) remove_capture(stream);
  return result;
}

}  // namespace

CUPOOL_CAPTURE_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
