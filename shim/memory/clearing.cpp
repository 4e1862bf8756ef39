#include "shim/memory/clearing.h"

#include "pool/allocator/waiter.h"
#include "shim/base/process.h"
#include "shim/memory/forks.h"
#include "shim/sync/own_work.h"

namespace cupool {

Clearing::Clearing(Pool& pool, Context& context, DriverSource& source, const KindTraits& traits)
    : pool_(pool), context_(context), source_(source), traits_(traits) {
  // Ending a lease or passing a lane can add many runs at once. The rest go in the next batch.
  if (pool.config().clears) runs_.reserve(std::size_t{2} * DirtyRuns::kBatchRuns);
}

void Clearing::finish_in_pool(std::uint64_t batch) {
  pool_.finish_clearing(batch);
  for (std::uint64_t before = finished_; before < batch && !finished_.compare_exchange_weak(before, batch);) {
  }
}

// The CPU can clear pinned memory instead. Preallocated memory that stayed dirty would be evicted for good.
bool Clearing::is_paused() const {
  return context_.clear_pause().is_on() && !traits_.on_host && pool_.sums().totals.preallocated == 0;
}

void Clearing::start_due_batch() {
  if (is_paused()) return;
  if (const OwnWork work(context_); work) start_batch(false);
}

void Clearing::start_batch(bool shared_too, Bytes largest_piece) {
  const std::scoped_lock lock(source_.clearing_mutex());
  if (traits_.on_host) notice_silent_forks();
  runs_.clear();
  const std::uint64_t batch = pool_.begin_clearing(shared_too, runs_);
  Bytes bytes_queued = 0;
  for (const Range run : runs_) {
    for (Bytes done = 0, piece = 0; done < run.size; done += piece) {
      piece = std::min(run.size - done, largest_piece);
      const Cleared cleared = source_.clear({run.base + done, piece});
      if (cleared == Cleared::not_at_all) pool_.seal_segment_at(run.base);
      if (cleared == Cleared::queued) bytes_queued += piece;
    }
  }
  if (bytes_queued != 0) context_.clear_pause().note_clears(source_.cost_of_a_miss(bytes_queued));
  const bool any_queued = bytes_queued != 0 || finished_ < queued_;
  queued_ = batch;
  if (!any_queued) finish_in_pool(batch);
}

bool Clearing::await_batches(Bytes bytes, Otherwise otherwise) {
  // Another thread may be between choosing a batch and queueing it.
  source_.clearing_mutex().lock();
  const std::uint64_t batch = queued_;
  source_.clearing_mutex().unlock();
  if (batch <= finished_) return true;
  // Behind a fence the clear has to wait for the program's kernels, so later work is made to wait for the
  // clear.
  const FreeMode mode = context_.free_mode();
  const bool may_fence = !traits_.host_visible && (mode == FreeMode::fence ||
                                                   (mode == FreeMode::defer && otherwise != Otherwise::grow));
  const bool overdue = finished_ < overdue_ ||
                       (mode != FreeMode::wait && !traits_.host_visible && context_.barrier().has_fenced());
  Nanoseconds deadline = may_fence || overdue ? 0 : deadline_in(source_.cost_of_a_miss(bytes));
  if (otherwise == Otherwise::fail && !may_fence) deadline = deadline_in(kLongestWaitForOthers);
  if (!source_.stream().finishes_clears_by(deadline) && !(may_fence && context_.barrier().fence())) {
    if (!overdue) overdue_ = batch;
    return false;
  }
  finish_in_pool(batch);
  return true;
}

bool Clearing::clear_for(Bytes bytes, Otherwise otherwise) {
  if (otherwise != Otherwise::fail && is_paused()) {
    // Only pages that live blocks keep in use could make the pool outgrow its bound.
    if (otherwise == Otherwise::grow || bytes >= kPage || !pool_.batch_is_due() || pool_.empty_since(false))
      return false;
  }
  const Pool::Dirty dirty = pool_.dirty_for(bytes);
  // A few more pages let small device blocks be cleared in whole batches.
  const bool lets_batch_grow = otherwise == Otherwise::grow && bytes <= kLargestSmall &&
                               !traits_.host_visible && !pool_.batch_is_due();
  const bool starts = dirty.shared || (dirty.waiting && !lets_batch_grow);
  if (!starts && !dirty.clearing) return false;
  const OwnWork work(context_);
  if (!work) return false;
  if (dirty.clearing) return await_batches(bytes, otherwise);
  // A clear waits for a kernel that fills the GPU, and releases would wait behind it. The opt-in modes accept
  // that, since their GPU is seldom idle.
  const bool must_not_stall =
      !traits_.host_visible && context_.free_mode() == FreeMode::wait && !settings().async;
  if (!must_not_stall || context_.barrier().is_idle()) {
    start_batch(dirty.shared);
  } else if (otherwise == Otherwise::fail) {
    // A memset of this size needs no room among the kernels.
    start_batch(dirty.shared, 4 * kKiB);
  } else {
    return false;
  }
  return await_batches(bytes, otherwise);
}

}  // namespace cupool
