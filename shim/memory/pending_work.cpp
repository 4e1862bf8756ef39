#include "shim/memory/pending_work.h"

#include <algorithm>

#include "shim/interpose/scopes.h"

namespace cupool {
namespace {

// A lane is polled once it has this many events, so that they are recycled.
constexpr std::size_t kEventsBeforePolling = 16;
constexpr std::size_t kMostMarks = 4096;

}  // namespace

// `record` records the event and gives the tick that it covers, or 0. It comes last, so that running out of
// host memory leaves nothing half done.
template <typename Record>
bool PendingWork::add_checkpoint(Lane lane, Record record) {
  const std::scoped_lock lock(mutex_);
  const auto known = lanes_.find(lane);
  if (known != lanes_.end() && known->second.size() >= kEventsBeforePolling) retire(known, 0);
  if (spare_events_.empty()) {
    // Lanes of streams that are gone are only ever retired by a sweep.
    if (events_created_ % kEventsBeforePolling == 0) {
      for (auto other = lanes_.begin(); other != lanes_.end();) other = retire(other, 0);
    }
    if (spare_events_.capacity() <= events_created_) spare_events_.reserve(2 * events_created_ + 1);
    CUevent event = nullptr;
    if (barrier_.create_event(&event) != CUDA_SUCCESS) return false;
    spare_events_.push_back(event);
    ++events_created_;
  }
  std::deque<Checkpoint>& checkpoints = lanes_[lane];
  checkpoints.emplace_back();
  Tick tick = 0;
  try {
    tick = record(spare_events_.back());
  } catch (const std::bad_alloc&) {
    tick = 0;
  }
  if (tick == 0) {
    checkpoints.pop_back();
    return false;
  }
  checkpoints.back() = {tick, spare_events_.back()};
  spare_events_.pop_back();
  any_ = true;
  return true;
}

bool PendingWork::free_on_stream(const Claim& claim, Stream stream) {
  try {
    return add_checkpoint(stream.lane, [&](CUevent event) {
      return driver::cuEventRecord(event, stream.handle) == CUDA_SUCCESS
                 ? pool_.defer_free(claim, stream.lane).tick
                 : 0;
    });
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void PendingWork::close_batch() {
  try {
    add_checkpoint(kContextLane, [&](CUevent event) {
      const Tick covered = pool_.now();
      if (covered == last_batch_ || !barrier_.record(event)) return Tick{0};
      ++batches_closed_;
      return last_batch_ = covered;
    });
  } catch (const std::bad_alloc&) {
    return;  // The next batch covers these frees too.
  }
}

CUresult PendingWork::order_after(const Allocation& allocation, Stream stream) {
  const LanePoint freed = allocation.freed_at;
  if (freed.tick == 0 || freed.lane == stream.lane) return CUDA_SUCCESS;
  const std::scoped_lock lock(mutex_);
  const auto lane = lanes_.find(freed.lane);
  if (lane == lanes_.end()) return CUDA_SUCCESS;
  const auto checkpoint = std::ranges::lower_bound(lane->second, freed.tick, {}, &Checkpoint::tick);
  const bool complete = checkpoint == lane->second.end() || checkpoint->tick != freed.tick;
  return complete ? CUDA_SUCCESS : driver::cuStreamWaitEvent(stream.handle, checkpoint->event, 0);
}

PendingWork::Lanes::iterator PendingWork::retire(Lanes::iterator lane, Tick known_complete) {
  const RelaxedCapture relaxed;
  std::deque<Checkpoint>& checkpoints = lane->second;
  const auto complete = [&](const Checkpoint& checkpoint) {
    return checkpoint.tick <= known_complete || driver::cuEventQuery(checkpoint.event) == CUDA_SUCCESS;
  };
  // A lane's events complete in order.
  auto end = checkpoints.begin();
  if (end != checkpoints.end() && complete(*end))
    end = std::partition_point(end + 1, checkpoints.end(), complete);
  if (end != checkpoints.begin()) pool_.pass({lane->first, std::prev(end)->tick});
  std::for_each(checkpoints.begin(), end,
                [&](const Checkpoint& done) { spare_events_.push_back(done.event); });
  if (lane->first == kContextLane) batches_done_ += static_cast<std::uint64_t>(end - checkpoints.begin());
  checkpoints.erase(checkpoints.begin(), end);
  lane = checkpoints.empty() ? lanes_.erase(lane) : std::next(lane);
  any_ = !lanes_.empty();
  return lane;
}

void PendingWork::poll() {
  if (!any()) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  for (auto lane = lanes_.begin(); lane != lanes_.end();) lane = retire(lane, 0);
}

bool PendingWork::await_oldest_batch() {
  const std::uint64_t done = batches_done_;
  if (done < slow_batches_ || batches_closed_ < done + 2) return false;
  const Nanoseconds give_up = monotonic_now() + in_nanoseconds(std::chrono::milliseconds(10));
  for (Backoff backoff; monotonic_now() < give_up; backoff.wait()) {
    poll();
    if (batches_done_ != done) return true;
  }
  slow_batches_ = batches_closed_.load();
  return false;
}

Waited PendingWork::drain() {
  const Tick covered = pool_.now();
  const Waited waited = barrier_.wait();
  if (waited.result != CUDA_SUCCESS) return waited;
  const std::scoped_lock lock(mutex_);
  pool_.pass({kContextLane, covered});
  for (auto lane = lanes_.begin(); lane != lanes_.end();) lane = retire(lane, covered);
  return waited;
}

void PendingWork::forget() {
  const std::scoped_lock lock(mutex_);
  lanes_.clear();
  batches_done_ = batches_closed_.load();
  spare_events_.clear();
  events_created_ = 0;
  marks_.clear();
  any_ = false;
}

void PendingWork::note_record(CUevent event, Lane lane) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  if (marks_.size() >= kMostMarks) marks_.clear();
  marks_[event] = pool_.mark(lane);
}

void PendingWork::note_wait(Lane lane, CUevent event) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  const auto mark = marks_.find(event);
  if (mark != marks_.end() && !mark->second.empty()) pool_.follow(lane, mark->second);
}

}  // namespace cupool
