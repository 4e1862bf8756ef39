#include "shim/memory/direct_clearer.h"

#include "pool/allocator/waiter.h"
#include "shim/sync/own_work.h"

namespace cupool {

bool DirectClearer::clears_within(Range block, std::chrono::nanoseconds patience) {
  const std::scoped_lock lock(turn_);
  if (stuck_) return false;
  bool queued = true;
  for (Bytes done = 0; queued && done < block.size; done += kMemsetBesideKernels) {
    const Range piece{block.base + done, std::min(block.size - done, kMemsetBesideKernels)};
    queued = stream_.queue_zeros(piece) == CUDA_SUCCESS;
  }
  stuck_ = !queued || !stream_.finishes_clears_by(deadline_in(patience));
  return !stuck_;
}

// If the driver refuses, the block goes with its context. A real free would wait for the stuck clear.
void DirectClearer::free_after_clear(Address block) {
  const std::scoped_lock lock(turn_);
  if (CUstream stream = nullptr; stream_.get(stream) == CUDA_SUCCESS) driver::cuMemFreeAsync(block, stream);
}

void DirectClearer::notice_progress_by(Nanoseconds deadline) {
  CUstream stream = nullptr;
  if (!stuck_ || stream_.get(stream) != CUDA_SUCCESS) return;
  CUresult result = driver::cuStreamQuery(stream);
  for (Backoff backoff; result == CUDA_ERROR_NOT_READY && monotonic_now() < deadline; backoff.wait())
    result = driver::cuStreamQuery(stream);
  if (result != CUDA_SUCCESS) return;
  // Only a synchronization makes the driver take back the blocks that were freed on the stream.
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

void DirectClearer::forget() {
  stream_.forget();
  stuck_ = waited_in_vain_ = false;
}

}  // namespace cupool
