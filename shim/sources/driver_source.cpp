#include "shim/sources/driver_source.h"

#include <cstring>

#include "shim/base/log.h"
#include "shim/sources/address_map.h"
#include "shim/sources/direct_threads.h"
#include "shim/sources/page_state.h"
#include "shim/sync/captures.h"
#include "shim/sync/own_work.h"

namespace cupool {

using namespace std::chrono_literals;

Acquired DriverSource::acquire(Bytes size, SegmentKind kind) {
  const NoCancellation uncancelled;
  // The caller has had the driver's verdict; a capture that began since is not this call's to break.
  const RelaxedCapture relaxed;
  if (kind == SegmentKind::direct) DirectThreads::note(size);
  Address base = 0;
  const CUresult result = allocate_from_driver(&base, size, kind);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return {Outcome::out_of_memory};
  if (result != CUDA_SUCCESS) return {Outcome::source_error, result};
  const bool poolable = base % kPage == 0 && has_one_address(base);
  if (kind == SegmentKind::direct) {
    note_direct_block();
  } else if (poolable && !address_map.add({base, size}, owner_)) {
    free_to_driver({base, size});
    return {Outcome::out_of_memory};
  }
  if (kind != SegmentKind::direct && poolable) has_had_a_segment_ = true;
  return {.base = base, .poolable = poolable};
}

CUresult DriverSource::fill(Address address, Bytes bytes, unsigned char value, CUstream /*stream*/) {
  restore_access({address, bytes});
  std::memset(as_pointer(address), value, bytes);
  return CUDA_SUCCESS;
}

void DriverSource::forget(Range range) { address_map.remove(range, owner_); }

CUPOOL_LOCKING(no_thread_safety_analysis)
bool DriverSource::take_turn(Urgency urgency) {
  // Another thread's queued releases end in about this time, even for a whole device. Real frees may not.
  constexpr auto kLongestQueuedRun = 150ms;
  const Nanoseconds deadline = release_waits() ? 0 : deadline_in(kLongestQueuedRun);
  for (Backoff backoff; !turn_.try_lock(); backoff.wait()) {
    if (urgency != Urgency::now && monotonic_now() > deadline) return false;
  }
  return true;
}

CUPOOL_LOCKING(no_thread_safety_analysis)
bool DriverSource::begin_releases(Urgency urgency) {
  if (OwnWork::under_way_on_this_thread() || !take_turn(urgency)) return false;
  if (prepare(run_.emplace(context_, urgency))) {
    release_refused();
    return true;
  }
  run_.reset();
  turn_.unlock();
  return false;
}

bool DriverSource::prepare(Run& run) {
  if (!run.use || !run.current.emplace(context_.handle())) return false;
  if (release_waits()) return allow_real_free(run);
  // A release would queue behind a clear, and that may be waiting for one of the program's kernels.
  if (run.urgency != Urgency::now && !stream_.finishes_clears_by(stream_.clears_are_due())) return false;
  // More behind what is held up could keep the stream from ever being seen empty.
  if (queued() != 0) run.returned = finish_queued_releases(run.urgency == Urgency::now);
  if (queued() != 0) return false;

  // After a free that has waited, with no one to hold up, a real free is the cheaper: by a tenth, and by
  // 12 ms the first time.
  const bool has_waited = run.urgency == Urgency::in_free && context_.free_mode() == FreeMode::wait;
  run.queues = !has_waited || !Submission::others_are_quiet();
  return true;
}

bool DriverSource::allow_real_free(Run& run) {
  if (run.gate) return true;
  // With the gate closed, the free could wait for another context's kernel, and that for a launch.
  if (other_contexts_may_use_it()) return run.urgency != Urgency::quietly;
  if (run.urgency == Urgency::now) wait_for_idle_gpu(run);
  if (run.urgency != Urgency::quietly) return true;

  // An idle GPU is seen to be so within the first time. After a failure, the program gets the second in
  // peace.
  constexpr auto kPatience = 200us;
  constexpr auto kPause = 20ms;
  if (monotonic_now() < next_quiet_attempt_ || !Submission::others_are_quiet() ||
      !context_.barrier().worth_waiting_for_idle())
    return false;
  if (close_gate_on_idle_gpu(run, kPatience)) return true;
  next_quiet_attempt_ = deadline_in(kPause);
  return false;
}

bool DriverSource::close_gate_on_idle_gpu(Run& run, std::chrono::nanoseconds patience) {
  const Nanoseconds deadline = deadline_in(patience);
  const bool idle = run.gate.emplace(deadline) && context_.becomes_idle_with_its_peers(deadline);
  if (!idle) run.gate.reset();
  return idle;
}

// Waits with the gate open, where a real free would block the threads that the GPU may be waiting for. The
// gate then stays closed for longer each round, until the work that is queued fits in.
void DriverSource::wait_for_idle_gpu(Run& run) {
  constexpr auto kFirstPatience = 10ms;
  constexpr auto kLastPatience = 20s;
  for (auto patience = kFirstPatience; patience < kLastPatience; patience *= 2) {
    if (!Barrier::has_context_events() || capture_possible() || close_gate_on_idle_gpu(run, patience)) return;
    if (context_.barrier().wait().result != CUDA_SUCCESS) return;
    context_.wait_for_peers();
  }
}

Released DriverSource::release(Range range) {
  Run& run = *run_;
  address_map.remove(range, owner_);
  // A clear that was chosen while the segment was in the pool has to be queued first.
  clearing_mutex_.lock();
  clearing_mutex_.unlock();
  if (run.queues && queue_release(range)) return Released::go_on;
  if (run.queues && !allow_real_free(run) && keep_for_later(range)) return Released::stop;
  run.returned += range.size;
  if (free_to_driver(range) != CUDA_SUCCESS) {
    log(LogLevel::info, "the driver refused to take a segment back");
    return Released::failed;
  }
  // Without the gate, work may have been queued since, and a second real free would wait for it.
  if (run.gate) return ClosedGate::holds_anyone() ? Released::stop : Released::go_on;
  const bool alone = !release_waits() && Submission::others_are_quiet();
  return alone && !run.queues ? Released::go_on : Released::stop;
}

bool DriverSource::keep_for_later(Range range) {
  try {
    refused_.push_back(range);
  } catch (const std::bad_alloc&) {
    return false;
  }
  refused_bytes_ += range.size;
  return true;
}

void DriverSource::release_refused() {
  for (Released result = Released::go_on; result == Released::go_on && !refused_.empty();) {
    const Range range = refused_.back();
    refused_.pop_back();
    result = release(range);
    refused_bytes_ -= range.size;
  }
}

// No run is under way, since each keeps the context from closing.
Bytes DriverSource::forget_context() {
  refused_.clear();
  stream_.forget();
  return refused_bytes_.exchange(0);
}

CUPOOL_LOCKING(no_thread_safety_analysis)
Bytes DriverSource::end_releases() {
  const Bytes returned =
      run_->returned + (queued() != 0 ? finish_queued_releases(run_->urgency == Urgency::now) : 0);
  if (returned != 0) note_return();
  run_.reset();
  turn_.unlock();
  return returned;
}

}  // namespace cupool
