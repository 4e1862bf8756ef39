#include "shim/memory/direct_clearer.h"

#include "pool/allocator/waiter.h"
#include "shim/sync/own_work.h"

namespace cupool {

bool DirectClearer::clear_or_set_aside(Range block, bool is_last_resort,
                                       const std::function<void()>& disown) {
  // The upload takes microseconds. This leaves time for a few hundred MiB of the program's that come first.
  constexpr std::chrono::milliseconds kPatience(5);
  const OwnWork work(context_);
  // The context has died, or a signal handler has interrupted work that may hold the lock. The block then
  // goes with its context.
  if (!work) {
    disown();
    return false;
  }
  std::unique_lock lock(turn_);
  has_begun_ = true;
  const bool queued = !stuck_ && stream_.queue_zeros_beside_kernels(block) == CUDA_SUCCESS;
  if (queued && stream_.finishes_clears_by(deadline_in(kPatience))) return true;
  stuck_ = true;
  if (queued && is_last_resort) {
    lock.unlock();
    if (stream_.finishes_clears_by(deadline_in(kLongestWaitForOthers))) return true;
    lock.lock();
    stuck_ = waited_in_vain_ = true;
  }
  set_aside_.push_back(block.base);
  disown();
  return false;
}

bool DirectClearer::is_still_stuck() {
  const OwnWork work(context_, false);
  if (!work) return stuck_;
  const std::unique_lock lock(turn_, std::try_to_lock);
  CUstream stream = nullptr;
  if (!lock || stream_.get(stream) != CUDA_SUCCESS || driver::cuStreamQuery(stream) != CUDA_SUCCESS)
    return stuck_;
  std::erase_if(set_aside_,
                [&](Address block) { return driver::cuMemFreeAsync(block, stream) == CUDA_SUCCESS; });
  needs_real_frees_ = !set_aside_.empty();
  // Only a synchronization makes the driver take the blocks back. Behind a fence, it would wait for kernels.
  if (driver::cuStreamQuery(stream) != CUDA_SUCCESS) return true;
  driver::cuStreamSynchronize(stream);
  stuck_ = waited_in_vain_ = false;
  return false;
}

// A program that probes for the largest block would otherwise wait at every try.
bool DirectClearer::gets_going() {
  const Nanoseconds deadline = waited_in_vain_ ? 0 : deadline_in(kLongestWaitForOthers);
  for (Backoff backoff; is_stuck(); backoff.wait()) {
    if (monotonic_now() < deadline) continue;
    waited_in_vain_ = true;
    return false;
  }
  return true;
}

bool DirectClearer::give_blocks_back() {
  if (!gets_going()) return false;
  if (!needs_real_frees_) return true;
  // A real free waits for the GPU, and a kernel may be waiting for this thread.
  if (const OwnWork work(context_);
      !work || !context_.barrier().becomes_idle(deadline_in(kLongestWaitForOthers)))
    return false;
  make_real_frees();
  return true;
}

bool DirectClearer::persist(const std::function<Attempt()>& attempt) {
  const Nanoseconds give_up = deadline_in(kLongestWaitForOthers);
  for (bool is_last = false; !is_last;) {
    is_last = monotonic_now() > give_up;
    // Other threads set blocks aside and give them back too.
    const bool kept_blocks = keeps_blocks();
    const Attempt outcome = attempt();
    if (outcome == Attempt::done) return true;
    if (outcome == Attempt::ran_out && !((kept_blocks || keeps_blocks()) && give_blocks_back())) return true;
  }
  return false;
}

void DirectClearer::make_real_frees() {
  if (is_stuck() || !needs_real_frees_) return;
  const OwnWork work(context_);
  if (!work) return;
  const std::unique_lock lock(turn_, std::try_to_lock);
  if (!lock) return;
  std::erase_if(set_aside_, [](Address block) { return driver::cuMemFree_v2(block) == CUDA_SUCCESS; });
  needs_real_frees_ = !set_aside_.empty();
}

void DirectClearer::forget() {
  stream_.forget();
  set_aside_.clear();
  has_begun_ = stuck_ = needs_real_frees_ = waited_in_vain_ = false;
}

}  // namespace cupool
