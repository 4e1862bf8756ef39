#include "shim/sync/capture_search.h"

#include <algorithm>
#include <vector>

#include "shim/interpose/scopes.h"
#include "shim/interpose/unseen_captures.h"
#include "shim/sync/captures.h"
#include "shim/sync/contexts.h"

namespace cupool {
namespace {

// A question takes 30 ns, and libraries keep dozens of streams. With a driver whose every call cupool knows,
// only code that gets past the hooks can begin such a capture, and the newest streams are asked.
constexpr std::size_t kMostAsked = 8;

struct Watched {
  CUstream stream = nullptr;
  CUcontext context = nullptr;
};

// Held while streams are asked, so that none is destroyed meanwhile.
constinit SpinLock lock;
constinit std::vector<Watched>* watched CUPOOL_GUARDED_BY(lock) = nullptr;
constinit std::atomic<bool> any_watched = false;

bool driver_is_newer() {
  // hook_list.h has been read against the headers of this version.
  constexpr int kNewestKnownCuda = 13050;
  static const bool newer = [] {
    int version = 0;
    return driver::cuDriverGetVersion(&version) == CUDA_SUCCESS && version > kNewestKnownCuda;
  }();
  return newer;
}

bool is_capturing_now(CUstream stream, CUresult& result) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  result = driver::cuStreamIsCapturing(stream, &status);
  return result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE);
}

bool any_blocking_stream_captures(CUcontext context) {
  CUresult result = CUDA_ERROR_INVALID_CONTEXT;
  if (!several_contexts() && is_capturing_now(CU_STREAM_LEGACY, result)) return true;
  if (result != CUDA_ERROR_INVALID_CONTEXT) return false;
  const CurrentContext current(context);
  return is_capturing_now(CU_STREAM_LEGACY, result);
}

bool any_watched_stream_captures(CUcontext context) {
  if (!any_watched.load(std::memory_order_relaxed)) return false;
  const Locked locked(lock);
  std::size_t left = driver_is_newer() ? watched->size() : kMostAsked;
  for (auto each = watched->rbegin(); each != watched->rend() && left != 0; ++each) {
    if (each->context != context) continue;
    if (CUresult result{}; is_capturing_now(each->stream, result)) return true;
    --left;
  }
  return false;
}

template <typename Gone>
void forget_if(Gone gone) {
  const Locked locked(lock);
  if (watched == nullptr) return;
  std::erase_if(*watched, gone);
  any_watched = !watched->empty();
}

}  // namespace

void watch_stream(CUstream stream) noexcept {
  CUcontext context = current_handle();
  try {
    const Locked locked(lock);
    if (watched == nullptr) watched = new std::vector<Watched>;
    watched->push_back({stream, context});
    any_watched = true;
  } catch (const std::bad_alloc&) {
    return;  // The hooks still see its captures.
  }
}

void forget_stream(CUstream stream) {
  forget_if([&](const Watched& each) { return each.stream == stream; });
}

void forget_streams_of(CUcontext context) {
  forget_if([&](const Watched& each) { return each.context == context; });
}

bool is_non_blocking(CUstream stream) {
  const Locked locked(lock);
  return watched != nullptr && std::ranges::find(*watched, stream, &Watched::stream) != watched->end();
}

bool any_stream_is_busy(CUcontext context) {
  const auto is_busy = [](CUstream stream) { return driver::cuStreamQuery(stream) == CUDA_ERROR_NOT_READY; };
  if (const CurrentContext current(context); is_busy(CU_STREAM_LEGACY)) return true;
  const Locked locked(lock);
  return watched != nullptr && std::ranges::any_of(*watched, [&](const Watched& each) {
           return each.context == context && is_busy(each.stream);
         });
}

bool unseen_capture_in(CUcontext context) {
  if (captures_may_be_unseen()) return true;
  if (!any_blocking_stream_captures(context) && !any_watched_stream_captures(context)) return false;
  if (!capture_under_way()) expect_unseen_captures();
  return true;
}

}  // namespace cupool
