#include "shim/memory/direct_clearer.h"

#include "pool/base/wait.h"
#include "shim/release/idle_gpu.h"
#include "shim/sync/own_work.h"

namespace cupool {

void DirectClearer::prepare() {
  if (is_prepared_.load(std::memory_order_relaxed)) return;
  const OwnWork work(context_);
  if (!work) return;
  is_prepared_ = true;
  stream_.prepare_uploads();
}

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
  const bool queued = !stuck_ && stream_.queue_zeros_beside_kernels(block) == CUDA_SUCCESS;
  if (queued && stream_.finishes_clears_by(deadline_in(kPatience))) return true;
  stuck_ = true;
  if (queued && is_last_resort) {
    lock.unlock();
    if (stream_.finishes_clears_by(deadline_in(kLongestWaitForOthers))) return true;
    lock.lock();
    stuck_ = waited_in_vain_ = true;
  }
  disown();
  try {
    set_aside_.push_back(block.base);
  } catch (const std::bad_alloc&) {
    return false;  // The block then goes with its context.
  }
  return false;
}

void DirectClearer::poll_stuck_clear() {
  const OwnWork work(context_, false);
  if (!work) return;
  const std::unique_lock lock(turn_, std::try_to_lock);
  CUstream stream = nullptr;
  if (!lock || stream_.get(stream) != CUDA_SUCCESS || driver::cuStreamQuery(stream) != CUDA_SUCCESS) return;
  std::erase_if(set_aside_,
                [&](Address block) { return driver::cuMemFreeAsync(block, stream) == CUDA_SUCCESS; });
  needs_real_frees_ = !set_aside_.empty();
  // Only a synchronization makes the driver take the blocks back. Behind a fence, it would wait for kernels.
  if (driver::cuStreamQuery(stream) != CUDA_SUCCESS) return;
  driver::cuStreamSynchronize(stream);
  broker_.note_return();
  stuck_ = waited_in_vain_ = false;
}

// A real free waits for the GPU, and a kernel may be waiting for this thread.
void DirectClearer::make_real_frees_if_idle() {
  const Context::Use use(context_, true);
  // The first look spares the program's launches a closed gate while the GPU is busy.
  if (!use || !context_.becomes_idle_with_its_peers(deadline_in(IdleGpu::kPatience))) return;
  if (const IdleGpu idle(context_); idle) make_real_frees();
}

void DirectClearer::settle(Effort effort) {
  if (!keeps_blocks() || effort != Effort::wait) return;
  // A program that probes for the largest block would otherwise wait at every try.
  waited_in_vain_ = !wait_until(waited_in_vain_ ? 0 : deadline_in(kLongestWaitForOthers), [this] {
    if (!is_stuck() && needs_real_frees_) make_real_frees_if_idle();
    return !keeps_blocks();
  });
}

void DirectClearer::make_real_frees() {
  if (is_stuck() || !needs_real_frees_) return;
  // The caller may hold a use already, for which a context that closes is waiting.
  const OwnWork work(context_, false);
  if (!work) return;
  const std::unique_lock lock(turn_, std::try_to_lock);
  if (!lock) return;
  std::erase_if(set_aside_, [](Address block) { return driver::cuMemFree_v2(block) == CUDA_SUCCESS; });
  broker_.note_return();
  needs_real_frees_ = !set_aside_.empty();
  if (!needs_real_frees_) waited_in_vain_ = false;
}

void DirectClearer::forget() {
  stream_.forget();
  set_aside_.clear();
  is_prepared_ = stuck_ = needs_real_frees_ = waited_in_vain_ = false;
}

}  // namespace cupool
