#include "shim/memory/direct_clearer.h"

#include "shim/sync/own_work.h"

namespace cupool {

bool DirectClearer::clears_in_time(Range block) {
  // Several times what the pieces of the largest block take.
  constexpr std::chrono::milliseconds kPatience(5);
  const std::scoped_lock lock(turn_);
  if (stuck_) return false;
  bool queued = true;
  for (Bytes done = 0; queued && done < block.size; done += kMemsetBesideKernels) {
    const Range piece{block.base + done, std::min(block.size - done, kMemsetBesideKernels)};
    queued = stream_.queue_zeros(piece) == CUDA_SUCCESS;
  }
  stuck_ = !queued || !stream_.finishes_clears_by(deadline_in(kPatience));
  return !stuck_;
}

// If the driver refuses, the block goes with its context. A real free would wait for the stuck clear.
void DirectClearer::free_after_clear(Address block) {
  const std::scoped_lock lock(turn_);
  if (CUstream stream = nullptr; stream_.get(stream) == CUDA_SUCCESS) driver::cuMemFreeAsync(block, stream);
}

bool DirectClearer::is_still_stuck() {
  const OwnWork work(context_);
  const std::scoped_lock lock(turn_);
  CUstream stream = nullptr;
  if (stuck_ && work && stream_.get(stream) == CUDA_SUCCESS &&
      driver::cuStreamQuery(stream) == CUDA_SUCCESS) {
    // Only a synchronization makes the driver take back the blocks that were freed on the stream.
    driver::cuStreamSynchronize(stream);
    stuck_ = false;
  }
  return stuck_;
}

void DirectClearer::forget() {
  stream_.forget();
  stuck_ = false;
}

}  // namespace cupool
