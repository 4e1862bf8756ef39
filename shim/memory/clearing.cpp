#include "shim/memory/clearing.h"

#include "pool/reclaim/waiter.h"
#include "shim/base/process.h"
#include "shim/memory/forks.h"
#include "shim/sync/own_work.h"
#include "shim/sync/submission_gate.h"

namespace cupool {

Clearing::Clearing(Pool& pool, Context& context, Eraser& eraser, const KindTraits& traits)
    : pool_(pool), context_(context), eraser_(eraser), traits_(traits) {
  if (pool.config().clears) runs_.reserve(kRunsPerStep);
}

void Clearing::finish_in_pool(std::uint64_t batch) {
  pool_.finish_clearing(batch);
  raise_to(finished_, batch);
}

// The CPU can clear pinned memory instead. Preallocated memory that stayed dirty would be evicted for good.
bool Clearing::is_paused() const {
  return context_.clear_pause().is_on() && !traits_.on_host && pool_.sums().totals.preallocated == 0;
}

// The opt-in modes accept a clear that waits for kernels, since their GPU is seldom idle.
bool Clearing::avoids_kernels() const { return context_.free_mode() == FreeMode::wait && !settings().async; }

void Clearing::start_due_batch() {
  if (is_paused()) return;
  const OwnWork work(context_);
  if (work) start_batch({.idle_since = context_.clear_pause().work_finished()});
}

// Beside kernels that fill the GPU, each run waits for a kernel of its own, and the next free waits for them
// all. So a batch ends early once the program has queued new work.
void Clearing::start_batch(const Batch& wanted) {
  const std::scoped_lock lock(eraser_.queue().mutex);
  const bool yields_to_kernels = avoids_kernels() && !traits_.on_host && wanted.idle_since.has_value();
  Bytes bytes_queued = 0;
  std::uint64_t batch = 0;
  for (std::size_t runs_so_far = 0; runs_so_far < kMostRuns; runs_so_far += kRunsPerStep) {
    if (traits_.on_host) notice_silent_forks();
    runs_.clear();
    batch = pool_.begin_clearing(wanted.shared_too, kRunsPerStep, runs_);
    for (const Range run : runs_) {
      // A page is exported mostly to a process on the same card, and a memset would wait for its time slice.
      const bool is_shared = wanted.shared_too && run.size <= kPage && traits_.exportable;
      bytes_queued += clear_run(run, wanted.beside_kernels || is_shared);
    }
    if (runs_.size() < kRunsPerStep || (yields_to_kernels && Submission::generation() != wanted.idle_since))
      break;
  }
  if (bytes_queued != 0) context_.clear_pause().note_clears(eraser_.cost_of_a_miss(bytes_queued));
  const bool any_queued = bytes_queued != 0 || finished_ < queued_;
  queued_ = batch;
  if (!any_queued) finish_in_pool(batch);
}

Bytes Clearing::clear_run(Range run, bool beside_kernels) {
  Cleared cleared = Cleared::queued;
  if (!beside_kernels) {
    cleared = eraser_.clear(run);
  } else if (eraser_.queue().stream.queue_zeros_beside_kernels(run) != CUDA_SUCCESS) {
    cleared = Cleared::not_at_all;
  }
  if (cleared == Cleared::not_at_all) pool_.seal_segment_at(run.base);
  return cleared == Cleared::queued ? run.size : 0;
}

bool Clearing::await_batches(Bytes bytes, Otherwise otherwise) {
  // Another thread may be between choosing a batch and queueing it.
  eraser_.queue().mutex.lock();
  const std::uint64_t batch = queued_;
  eraser_.queue().mutex.unlock();
  if (batch <= finished_) return true;
  // Behind a fence the clear has to wait for the program's kernels, so later work is made to wait for the
  // clear.
  const FreeMode mode = context_.free_mode();
  const bool may_fence = !traits_.host_visible && (mode == FreeMode::fence ||
                                                   (mode == FreeMode::defer && otherwise != Otherwise::grow));
  const bool overdue = finished_ < overdue_ ||
                       (mode != FreeMode::wait && !traits_.host_visible && context_.barrier().has_fenced());
  Nanoseconds deadline = may_fence || overdue ? 0 : deadline_in(eraser_.cost_of_a_miss(bytes));
  if (otherwise == Otherwise::fail && !may_fence) deadline = deadline_in(kLongestWaitForOthers);
  if (!eraser_.queue().stream.finishes_clears_by(deadline) && !(may_fence && context_.barrier().fence())) {
    if (!overdue) overdue_ = batch;
    return false;
  }
  finish_in_pool(batch);
  return true;
}

bool Clearing::clear_for(Bytes bytes, Otherwise otherwise) {
  if (otherwise != Otherwise::fail && is_paused()) {
    // Only pages that live blocks keep in use could make the pool outgrow its bound.
    if (otherwise == Otherwise::grow || bytes >= kPage || !pool_.batch_is_due() ||
        pool_.sums().totals.cached != 0)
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
  // A clear waits for a kernel that fills the GPU, and releases would wait behind it.
  Batch batch{.shared_too = dirty.shared, .idle_since = Submission::generation()};
  if (traits_.host_visible || !avoids_kernels()) {
    batch.idle_since = context_.clear_pause().work_finished();
  } else if (!context_.barrier().is_idle()) {
    if (otherwise != Otherwise::fail) return false;
    batch.beside_kernels = true;
  }
  // The run that would serve may be the last of many.
  if (otherwise == Otherwise::fail) batch.idle_since.reset();
  start_batch(batch);
  if (await_batches(bytes, otherwise)) return true;
  // The driver's allocation waits for nothing, so the work ahead of this clear may be waiting for the caller.
  if (avoids_kernels()) eraser_.queue().stream.note_maybe_stuck();
  return false;
}

}  // namespace cupool
