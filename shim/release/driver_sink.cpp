#include "shim/release/driver_sink.h"

#include "pool/base/wait.h"
#include "shim/base/log.h"
#include "shim/sync/own_work.h"

namespace cupool {

using namespace std::chrono_literals;

CUPOOL_LOCKING(no_thread_safety_analysis)
bool DriverSink::take_turn(Urgency urgency) {
  // Only an urgent run that waits for the GPU takes longer than this.
  constexpr auto kLongestRun = 150ms;
  // A thread that makes run after run lets those in that have waited for its last one.
  wait_until(deadline_in(1ms), [this] { return waiting_for_turn_ == 0; });
  // Another thread's real free may be waiting for the GPU, which a quiet caller must not.
  const Nanoseconds deadline = urgency <= Urgency::if_idle && release_waits() ? 0 : deadline_in(kLongestRun);
  ++waiting_for_turn_;
  const bool taken =
      wait_until(urgency == Urgency::now ? kNoDeadline : deadline,
                 [this]() CUPOOL_LOCKING(no_thread_safety_analysis) { return turn_.try_lock(); });
  --waiting_for_turn_;
  return taken;
}

CUPOOL_LOCKING(no_thread_safety_analysis)
bool DriverSink::begin_releases(Urgency urgency) {
  if (OwnWork::under_way_on_this_thread() || !take_turn(urgency)) return false;
  if (prepare(run_.emplace(context_, urgency))) {
    release_refused();
    return true;
  }
  run_.reset();
  turn_.unlock();
  return false;
}

bool DriverSink::prepare(Run& run) {
  if (!run.use || !run.current.emplace(context_.handle())) return false;
  if (release_waits()) return real_.allow(run.urgency);
  // A release would queue behind a clear, and that may be waiting for one of the program's kernels.
  PrivateStream& stream = clears_.stream;
  if (run.urgency != Urgency::now && !stream.finishes_clears_by(stream.clears_are_due())) return false;
  // More behind what is held up could keep the stream from ever being seen empty.
  collect_queued(run);
  if (queued_.bytes() != 0) return false;

  // After a free that has waited, with no one to hold up, a real free is the cheaper: by a tenth, and by
  // 12 ms the first time.
  const bool has_waited = run.urgency == Urgency::in_free && context_.free_mode() == FreeMode::wait;
  run.queues = !has_waited || !Submission::others_are_quiet();
  return true;
}

void DriverSink::collect_queued(Run& run) {
  const Bytes returned = queued_.finish(run.urgency == Urgency::now);
  source_.note_queued_frees(returned);
  run.returned += returned;
}

// With the real free that ends it, a run then takes about 3 ms.
bool DriverSink::has_time_left(const Run& run) {
  constexpr auto kTimeForRealFrees = 1500us;
  return run.urgency == Urgency::now || monotonic_now() < run.began_at + in_nanoseconds(kTimeForRealFrees);
}

Released DriverSink::release(Range range) {
  Run& run = *run_;
  source_.forget(range);
  // A clear that was chosen while the segment was in the pool has to be queued first.
  clears_.mutex.lock();
  clears_.mutex.unlock();
  if (run.queues && queued_.add(range)) return run.queued_work.add(range);
  if (run.queues && !real_.allow(run.urgency) && keep_for_later(range)) return Released::stop;
  run.returned += range.size;
  if (source_.free_to_driver(range) != CUDA_SUCCESS) {
    log(LogLevel::info, "the driver refused to take a segment back");
    return Released::failed;
  }
  // Unless launches are held, work may have been queued since, and a second real free would wait for it.
  const bool alone = !release_waits() && !run.queues && Submission::others_are_quiet();
  return (alone || real_.another_is_harmless()) && has_time_left(run) ? Released::go_on : Released::stop;
}

bool DriverSink::keep_for_later(Range range) {
  try {
    refused_.push_back(range);
  } catch (const std::bad_alloc&) {
    return false;
  }
  refused_bytes_ += range.size;
  return true;
}

void DriverSink::release_refused() {
  for (Released result = Released::go_on; result == Released::go_on && !refused_.empty();) {
    const Range range = refused_.back();
    refused_.pop_back();
    result = release(range);
    refused_bytes_ -= range.size;
  }
}

CUPOOL_LOCKING(no_thread_safety_analysis)
Bytes DriverSink::end_releases() {
  real_.end();
  collect_queued(*run_);
  const Bytes returned = run_->returned;
  const bool is_callers_memory = run_->urgency == Urgency::now || run_->urgency == Urgency::as_the_free;
  run_.reset();
  turn_.unlock();
  source_.finish_frees(!is_callers_memory);
  return returned;
}

// No run is under way, since each keeps the context from closing.
Bytes DriverSink::forget_context() {
  refused_.clear();
  return queued_.forget() + refused_bytes_.exchange(0);
}

}  // namespace cupool
