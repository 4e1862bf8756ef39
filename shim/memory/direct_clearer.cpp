#include "shim/memory/direct_clearer.h"

#include "pool/allocator/waiter.h"
#include "shim/sync/own_work.h"

namespace cupool {
namespace {

bool becomes_idle(CUstream stream, Nanoseconds deadline) {
  CUresult result = driver::cuStreamQuery(stream);
  for (Backoff backoff; result == CUDA_ERROR_NOT_READY && monotonic_now() < deadline; backoff.wait())
    result = driver::cuStreamQuery(stream);
  return result == CUDA_SUCCESS;
}

}  // namespace

void DirectClearer::prepare() {
  if (prepared_.exchange(true)) return;
  if (const OwnWork work(context_); work) stream_.prepare_uploads();
}

bool DirectClearer::clear_or_set_aside(Range block, std::chrono::nanoseconds patience,
                                       const std::function<void()>& disown) {
  const OwnWork work(context_);
  // The block has died with its context.
  if (!work) return true;
  const std::scoped_lock lock(turn_);
  if (!stuck_ && stream_.upload_zeros(block) == CUDA_SUCCESS &&
      stream_.finishes_clears_by(deadline_in(patience)))
    return true;
  stuck_ = true;
  disown();
  set_aside_.push_back(block.base);
  return false;
}

void DirectClearer::notice_progress_by(Nanoseconds deadline) {
  CUstream stream = nullptr;
  if (!stuck_ || stream_.get(stream) != CUDA_SUCCESS || !becomes_idle(stream, deadline)) return;
  std::erase_if(set_aside_,
                [&](Address block) { return driver::cuMemFreeAsync(block, stream) == CUDA_SUCCESS; });
  needs_real_frees_ = !set_aside_.empty();
  // Only a synchronization makes the driver take the blocks back. Behind a fence, it would wait for kernels.
  if (!becomes_idle(stream, deadline)) return;
  driver::cuStreamSynchronize(stream);
  stuck_ = waited_in_vain_ = false;
}

bool DirectClearer::is_still_stuck() {
  const OwnWork work(context_);
  if (const std::unique_lock lock(turn_, std::try_to_lock); lock && work) notice_progress_by(0);
  return stuck_;
}

bool DirectClearer::gets_going() {
  const OwnWork work(context_);
  const std::scoped_lock lock(turn_);
  if (work) notice_progress_by(waited_in_vain_ ? 0 : deadline_in(kLongestWaitForOthers));
  waited_in_vain_ = stuck_;
  return !stuck_;
}

void DirectClearer::free_after_wait() {
  if (is_stuck() || !needs_real_frees_) return;
  const OwnWork work(context_);
  const std::unique_lock lock(turn_, std::try_to_lock);
  if (!lock || !work) return;
  std::erase_if(set_aside_, [](Address block) { return driver::cuMemFree_v2(block) == CUDA_SUCCESS; });
  needs_real_frees_ = !set_aside_.empty();
}

void DirectClearer::forget() {
  stream_.forget();
  set_aside_.clear();
  prepared_ = stuck_ = needs_real_frees_ = waited_in_vain_ = false;
}

}  // namespace cupool
