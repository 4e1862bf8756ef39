// Counts graph captures, so that cupool's barriers keep clear of them.
#include "shim/hooks/define_hook.h"
#include "shim/serve/retry.h"
#include "shim/sync/capture_search.h"
#include "shim/sync/captures.h"
#include "shim/sync/contexts.h"
#include "shim/sync/stream_hold.h"

namespace cupool {
namespace {

template <typename Function, typename... Rest>
CUresult begin_capture(Function next, CUstream stream, Rest... rest) {
  add_capture(next.explicit_stream(stream));
  for_each_context([](Context& context) { context.barrier().let_capture_begin(); });
  // The rest of a staged copy would be captured. One that starts after this sees the capture.
  StreamHold::wait_out(destination_of(next.explicit_stream(stream)));
  const CUresult result = retry(next, stream, rest...);
  if (result != CUDA_SUCCESS) remove_capture(next.explicit_stream(stream));
  return result;
}

// Neither its stream nor its end is known.
template <typename Function, typename... Args>
CUresult begin_unknown_capture(Function next, Args... args) {
  note_unseen_captures(name_of(next.symbol));
  for_each_context([](Context& context) { context.barrier().let_capture_begin(); });
  StreamHold::wait_for_present_holds({});
  return next(args...);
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

// A capture into the command list of a graphics API: "CUDA in graphics".
CUresult end_cig_capture(Next<driver::cuStreamEndCaptureToCig> next, CUstream stream) {
  const CUresult result = next(stream);
  if (result == CUDA_SUCCESS) remove_capture(next.explicit_stream(stream));
  return result;
}

template <typename Function, typename... Priority>
CUresult stream_create(Function next, CUstream* stream, unsigned flags, Priority... priority) {
  const CUresult result = retry(next, stream, flags, priority...);
  if (result == CUDA_SUCCESS && (flags & CU_STREAM_NON_BLOCKING) != 0) watch_stream(*stream);
  return result;
}

CUresult stream_destroy(Next<driver::cuStreamDestroy_v2> next, CUstream stream) {
  if (StreamHold::any()) StreamHold::wait_for_present_holds(destination_of(stream));
  // Asked first, since afterwards the handle may be another capturing stream's.
  const bool capturing = is_capturing(stream);
  forget_stream(stream);
  const CUresult result = next(stream);
  if (result == CUDA_SUCCESS && capturing) remove_capture(stream);
  return result;
}

}  // namespace

CUPOOL_CAPTURE_HOOKS(CUPOOL_DEFINE_HOOK)
CUPOOL_SPARE_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
