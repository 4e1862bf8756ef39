#include "shim/serve/copy.h"

#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/serve/admission.h"

namespace cupool {

namespace {

Copied stage_or_leave(const CopyCall& call, Bytes bytes) {
  if (settings().pool != PoolMode::on) return {call.by_driver()};
  if (settings().copy_threads == 0U) return {call.by_driver(), Reason::staging_off};
  if (call.obstacle != Reason::none) return {call.by_driver(), call.obstacle};
  try {
    if (Context* context = context_to_serve()) return copy_the_faster_way(*context, call, bytes);
  } catch (const std::bad_alloc&) {
    log(LogLevel::debug, "no host memory to stage a copy");
  }
  return {call.by_driver(), Reason::staging_failed};
}

}  // namespace

CUresult serve_copy(const CopyCall& call) {
  Bytes bytes = 0;
  for (const PageableCall& each : call.pageable) bytes += each.extent.bytes();
  const Timing timing(Way::pageable_copies);
  const auto [result, left_because] = stage_or_leave(call, bytes);
  const Activity activity = timing.end(1, result == CUDA_SUCCESS ? bytes : 0);
  if (result == CUDA_SUCCESS) count(left_because, activity);
  return result;
}

}  // namespace cupool
