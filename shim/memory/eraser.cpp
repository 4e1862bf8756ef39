#include "shim/memory/eraser.h"

#include <cstring>

#include "shim/base/no_cancellation.h"
#include "shim/base/pages.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/page_state.h"

namespace cupool {

using namespace std::chrono_literals;

Cleared Eraser::clear(Range range) {
  if (kind_ == MemoryKind::device) return queue_clear(range);
  return kind_ == MemoryKind::pinned ? clear_pinned(range) : clear_managed(range);
}

Cleared Eraser::queue_clear(Range range) {
  return queue_.stream.queue_zeros(range) == CUDA_SUCCESS ? Cleared::queued : Cleared::not_at_all;
}

Cleared Eraser::clear_pinned(Range range) {
  // The device writes five times as fast as one core, but only this much is worth the wait for it.
  constexpr Bytes kSmallestForDevice = 4 * kMiB;
  if (!restore_pinned_pages(range)) return Cleared::not_at_all;
  if (range.size >= kSmallestForDevice && !context_.clear_pause().is_on()) return queue_clear(range);
  std::memset(as_pointer(range.base), 0, range.size);
  return Cleared::at_once;
}

// Each side clears the pages that it has, so that none moves.
Cleared Eraser::clear_managed(Range range) {
  if (!restore_access(range)) return Cleared::not_at_all;
  // Only a large block gives so long a range. It is not reused if it ends on the host, so few pages lie
  // there.
  if (range.size > kPage) return queue_clear(range);
  Cleared cleared = Cleared::at_once;
  const auto clear_part = [&](Range part, bool on_host) {
    if (!on_host) return (cleared = queue_clear(part)) == Cleared::queued;
    std::memset(as_pointer(part.base), 0, part.size);
    return true;
  };
  return for_each_run_of_pages(range, std::cref(clear_part)) ? cleared : Cleared::not_at_all;
}

CUresult Eraser::fill(Range block, unsigned char value, CUstream stream) {
  if (traits_of(kind_).host_visible) {
    restore_access(block);
    std::memset(as_pointer(block.base), value, block.size);
    return CUDA_SUCCESS;
  }
  if (stream != nullptr) return driver::cuMemsetD8Async(block.base, value, block.size, stream);
  const NoCancellation uncancelled;
  const RelaxedCapture relaxed;
  // A stream of cupool's own, so that the fill waits for none of the program's work.
  CUresult result = fill_stream_.get(stream);
  if (result == CUDA_SUCCESS) result = driver::cuMemsetD8Async(block.base, value, block.size, stream);
  return result == CUDA_SUCCESS ? driver::cuStreamSynchronize(stream) : result;
}

std::chrono::nanoseconds Eraser::cost_of_a_miss(Bytes bytes) const {
  if (kind_ == MemoryKind::device) return context_.device().time_to_replace(bytes);
  // Even with all of its helpers, pinning and unpinning take this long.
  if (kind_ == MemoryKind::pinned) return 1ms + 100us * (bytes / kMiB);
  // That is the time of a new managed block's page faults.
  return 100us + 70us * (bytes / kMiB);
}

void Eraser::forget() {
  queue_.stream.forget();
  fill_stream_.forget();
}

}  // namespace cupool
