#include "shim/memory/pending_frees.h"

#include "pool/base/wait.h"
#include "shim/base/process.h"
#include "shim/interpose/driver.h"

namespace cupool {
namespace {

// Events are destroyed unseen, so their marks are dropped at this many. Only chances for reuse are lost.
constexpr std::size_t kMostMarks = 4096;

}  // namespace

std::optional<Stream> stream_in(const Context& context, CUstream handle) {
  CUcontext owner = nullptr;
  unsigned long long id = 0;
  if (driver::cuStreamGetCtx(handle, &owner) != CUDA_SUCCESS || owner != context.handle() ||
      driver::cuStreamGetId(handle, &id) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return Stream{handle, id};
}

template <typename Record>
bool PendingFrees::add_checkpoint(Lane lane, Record record) {
  const std::scoped_lock lock(mutex_);
  if (lanes_.events_on(lane) >= EventLanes::kEventsBeforeRetiring) retire(lane, 0);
  // Lanes of streams that are gone are only ever retired by a sweep.
  if (lanes_.wants_sweep()) retire_all(0);
  return append_checkpoint(lane, record);
}

// `record` records the event and gives the tick that it covers, or 0. It comes last, so that running out of
// host memory leaves nothing half done.
template <typename Record>
bool PendingFrees::append_checkpoint(Lane lane, Record record) {
  CUevent event = nullptr;
  Tick tick = 0;
  try {
    event = lanes_.open(lane);
    if (event != nullptr) tick = record(event);
  } catch (const std::bad_alloc&) {
    tick = 0;
  }
  if (event != nullptr) lanes_.close(lane, tick);
  if (tick != 0) any_ = true;
  return tick != 0;
}

bool PendingFrees::free_on_stream(const Claim& claim, Stream stream) {
  return add_checkpoint(stream.lane, [&](CUevent event) {
    const bool recorded = driver::cuEventRecord(event, stream.handle) == CUDA_SUCCESS;
    return recorded ? pool_.defer_free(claim, stream.lane).tick : 0;
  });
}

bool PendingFrees::free_on_stream_in_a_copy(const Claim& claim, Stream stream) {
  CUevent event = nullptr;
  try {
    const std::scoped_lock lock(mutex_);
    event = lanes_.lend();
  } catch (const std::bad_alloc&) {
    return false;
  }
  if (event == nullptr && context_.barrier().create_event(&event) != CUDA_SUCCESS) return false;
  const bool recorded = driver::cuEventRecord(event, stream.handle) == CUDA_SUCCESS;
  const std::scoped_lock lock(mutex_);
  lanes_.take_back(event);
  return recorded && append_checkpoint(stream.lane, [&](CUevent /*event*/) {
           return pool_.defer_free(claim, stream.lane).tick;
         });
}

// After a failure, the next batch covers these frees too.
void PendingFrees::close_batch() {
  // A context that closes takes the barrier's turn and then `mutex_`, the reverse of the order here.
  const Context::Use use(context_, false);
  if (!use) return;
  add_checkpoint(kContextLane, [&](CUevent event) {
    const Tick covered = pool_.pending().now;
    if (covered == last_batch_ || !context_.barrier().record(event)) return Tick{0};
    ++batches_closed_;
    return last_batch_ = covered;
  });
}

CUresult PendingFrees::order_after(const Allocation& allocation, Stream stream) {
  const LanePoint freed = allocation.freed_at;
  if (freed.tick == 0 || freed.lane == stream.lane) return CUDA_SUCCESS;
  const std::scoped_lock lock(mutex_);
  CUevent event = lanes_.event_at(freed.lane, freed.tick);
  return event == nullptr ? CUDA_SUCCESS : driver::cuStreamWaitEvent(stream.handle, event, 0);
}

void PendingFrees::retire(Lane lane, Tick known_complete) {
  const EventLanes::Retired retired = lanes_.retire(lane, known_complete);
  if (retired.events != 0) pool_.pass({lane, retired.point});
  if (lane == kContextLane) batches_done_ += retired.events;
  any_ = !lanes_.empty();
}

void PendingFrees::retire_all(Tick known_complete) {
  for (std::optional<Lane> lane; (lane = lanes_.lane_after(lane));) retire(*lane, known_complete);
}

void PendingFrees::poll() {
  if (!any()) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock) retire_all(0);
}

void PendingFrees::poll_in_a_copy() {
  if (!any()) return;
  std::unique_lock lock(mutex_, std::try_to_lock);
  for (std::optional<Lane> lane; lock && (lane = lanes_.lane_after(lane));) {
    const auto [point, event] = lanes_.newest_on(*lane);
    if (event == nullptr) continue;
    lock.unlock();
    const bool is_reached = driver::cuEventQuery(event) == CUDA_SUCCESS;
    // If another thread has retired the point meanwhile, the answer may be about a later use of the event.
    if (lock.try_lock() && is_reached && lanes_.newest_on(*lane).point == point) retire(*lane, point);
  }
}

Waited PendingFrees::drain() {
  const Tick covered = pool_.pending().now;
  const Waited waited = context_.barrier().wait();
  if (waited.result != CUDA_SUCCESS) return waited;
  const std::scoped_lock lock(mutex_);
  pool_.pass({kContextLane, covered});
  retire_all(covered);
  return waited;
}

void PendingFrees::settle(Effort effort) {
  const Context::Use use(context_, effort == Effort::wait);
  if (!use) return;
  if (effort == Effort::poll) poll();
  if (effort == Effort::reorder) reorder();
  if (effort == Effort::wait) wait();
}

void PendingFrees::reorder() {
  const Pool::Pending pending = pool_.pending();
  // Blocks pending on a stream are left to it: the driver would not have stalled anyone for them either.
  if (!pending.on_context_lane) return;
  if (!host_visible_ && context_.free_mode() != FreeMode::wait && context_.barrier().fence()) {
    pool_.pass({kContextLane, pending.now});
  } else if (settings().free != FreeMode::wait) {
    drain();
  }
}

void PendingFrees::wait() {
  if (pool_.pending().on_context_lane || settings().async) {
    drain();
    return;
  }
  // Only some streams matter, and the driver would not have waited even for those.
  // So it is not for frees that come later, nor again for work that has outlasted it once.
  const Tick covered = pool_.pending().now;
  if (!all_retired_up_to(given_up_on_)) return;
  if (!wait_until(deadline_in(kLongestWaitForOthers), [&] { return all_retired_up_to(covered); }))
    given_up_on_ = covered;
}

bool PendingFrees::all_retired_up_to(Tick tick) {
  const std::scoped_lock lock(mutex_);
  retire_all(0);
  return !lanes_.any_up_to(tick);
}

bool PendingFrees::await_oldest_frees(Nanoseconds deadline) {
  const Context::Use use(context_, false);
  const std::uint64_t done = batches_done_;
  // With no newer batch behind the oldest, the GPU would go idle during the wait.
  if (!use || done < slow_batches_ || batches_closed_ < done + 2) return false;
  if (wait_until(deadline, [&] { return poll(), batches_done_ != done; })) return true;
  slow_batches_ = batches_closed_.load();
  return false;
}

void PendingFrees::forget() {
  const std::scoped_lock lock(mutex_);
  lanes_.forget();
  batches_done_ = batches_closed_.load();
  any_ = false;
  const std::scoped_lock marks_lock(marks_mutex_);
  marks_.clear();
}

void PendingFrees::note_record(CUevent event, Lane lane) {
  const std::scoped_lock lock(marks_mutex_);
  if (marks_.size() >= kMostMarks) marks_.clear();
  marks_[event] = pool_.mark(lane);
}

void PendingFrees::note_wait(Lane lane, CUevent event) {
  const std::scoped_lock lock(marks_mutex_);
  const auto mark = marks_.find(event);
  if (mark != marks_.end() && !mark->second.empty()) pool_.follow(lane, mark->second);
}

}  // namespace cupool
