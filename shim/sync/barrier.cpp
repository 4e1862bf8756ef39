#include "shim/sync/barrier.h"

#include <utility>

#include "pool/base/wait.h"
#include "shim/base/no_cancellation.h"
#include "shim/interpose/scopes.h"
#include "shim/sync/capture_search.h"
#include "shim/sync/captures.h"
#include "shim/sync/submission_gate.h"

namespace cupool {
namespace {

// So many frees with no work between them suggest that more will follow, as when a program tidies up.
constexpr unsigned kIdleWaitsBeforeSynchronizing = 32;

// Results after which another way to wait may still work.
bool no_event_barrier(CUresult result) {
  return result == CUDA_ERROR_NOT_SUPPORTED || result == CUDA_ERROR_OUT_OF_MEMORY ||
         result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

// Bounded, because the counted threads may be waiting for a kernel that waits for this one.
void wait_for_zero(const std::atomic<unsigned>& count, std::chrono::milliseconds patience) {
  wait_until(deadline_in(patience), [&] { return count.load() == 0; });
}

}  // namespace

bool Barrier::has_context_events() {
  return driver::cuCtxRecordEvent.exists() && driver::cuCtxWaitEvent.exists();
}

void Barrier::suspend() CUPOOL_LOCKING(no_thread_safety_analysis) {
  turn_.lock();
  suspended_ = true;
  wait_for_zero(waiting_, std::chrono::seconds(1));
}

void Barrier::resume(bool context_died) CUPOOL_LOCKING(no_thread_safety_analysis) {
  if (context_died) {
    context_ = nullptr;
    ++attachment_;
    events_.clear();
    events_created_ = 0;
    idle_probe_ = nullptr;
    has_anchor_ = false;
  }
  suspended_ = false;
  turn_.unlock();
}

CUresult Barrier::create_event(CUevent* event, bool blocking) {
  const unsigned flags = CU_EVENT_DISABLE_TIMING | (blocking ? CU_EVENT_BLOCKING_SYNC : CU_EVENT_DEFAULT);
  return CurrentContext(context_).call(driver::cuEventCreate, event, flags);
}

bool Barrier::may_touch_context() { return !capture_under_way() && !unseen_capture_in(context_); }

// The program may choose between spinning and sleeping at any time. True if the events had to be replaced.
bool Barrier::follow_scheduling_flags() {
  unsigned flags = 0;
  if (CurrentContext(context_).call(driver::cuCtxGetFlags, &flags) != CUDA_SUCCESS) return false;
  const bool blocking = sleeps_while_waiting(flags);
  if (std::exchange(blocking_, blocking) == blocking) return false;
  for (CUevent event : events_) driver::cuEventDestroy_v2(event);
  events_.clear();
  return true;
}

bool Barrier::served_by_another(Sequence& sequence) CUPOOL_LOCKING(no_thread_safety_analysis) {
  const std::uint64_t too_early = sequence.started.load();
  for (Backoff backoff; !turn_.try_lock();) {
    backoff.wait();
    if (sequence.completed.load(std::memory_order_acquire) > too_early) return true;
  }
  return false;
}

// Records events_.back().
CUresult Barrier::record_own() {
  if (!may_touch_context()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (events_.empty()) {
    if (!has_context_events()) return CUDA_ERROR_NOT_SUPPORTED;
    try {
      events_.reserve(events_created_ + 1);
    } catch (const std::bad_alloc&) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUevent event = nullptr;
    if (const CUresult result = create_event(&event, blocking_); result != CUDA_SUCCESS) return result;
    events_.push_back(event);
    ++events_created_;
  }
  return driver::cuCtxRecordEvent(context_.load(std::memory_order_relaxed), events_.back());
}

// The driver then forgets the finished work, which makes each later barrier four times as fast. With the gate
// closed and the context idle, there is nothing that the synchronization could wait for.
void Barrier::synchronize_idle_context() {
  idle_waits_in_a_row_ = 0;
  const NoCancellation uncancelled;
  const ClosedGate gate(0);
  if (gate && record_own() == CUDA_SUCCESS && driver::cuEventQuery(events_.back()) == CUDA_SUCCESS)
    CurrentContext(context_).call(driver::cuCtxSynchronize);
}

Waited Barrier::wait() {
  if (served_by_another(waits_)) return {};
  // The driver's own locks order this store before the record.
  const std::uint64_t number = waits_.started.load(std::memory_order_relaxed) + 1;
  waits_.started.store(number, std::memory_order_release);
  const std::uint64_t generation = Submission::generation();
  CUresult result = record_own();
  if (result == CUDA_SUCCESS) result = driver::cuEventQuery(events_.back());
  if (result == CUDA_ERROR_NOT_READY && follow_scheduling_flags()) {
    result = record_own();
    if (result == CUDA_SUCCESS) result = CUDA_ERROR_NOT_READY;
  }
  // The driver's free prints what kernels have printed. Only a synchronization does that, not a query.
  const bool idle = result == CUDA_SUCCESS;
  if (std::exchange(generation_seen_, generation) != generation && idle) result = CUDA_ERROR_NOT_READY;
  idle_waits_in_a_row_ = result == CUDA_SUCCESS ? idle_waits_in_a_row_ + 1 : 0;
  if (result == CUDA_SUCCESS) waits_.completed.store(number, std::memory_order_release);
  if (idle_waits_in_a_row_ == kIdleWaitsBeforeSynchronizing) synchronize_idle_context();
  if (result != CUDA_ERROR_NOT_READY) {
    turn_.unlock();
    return no_event_barrier(result) ? wait_without_event() : Waited{result};
  }
  // Each waiter has its own event. A shared one would make a free wait for work queued after it.
  CUevent event = events_.back();
  events_.pop_back();
  const std::uint64_t attachment = attachment_;
  const bool blocking = blocking_;
  ++waiting_;
  turn_.unlock();
  const Waited waited = wait_for_event(event, attachment, blocking);
  return {waited.result, idle ? 0 : waited.time};
}

Waited Barrier::wait_for_event(CUevent event, std::uint64_t attachment, bool blocking) {
  const NoCancellation uncancelled;
  const Nanoseconds start = monotonic_now();
  const RelaxedCapture relaxed;
  const Waited waited{driver::cuEventSynchronize(event), monotonic_now() - start};
  --waiting_;
  const Locked locked(turn_);
  if (attachment != attachment_) return waited;
  if (blocking == blocking_) {
    events_.push_back(event);
  } else {
    driver::cuEventDestroy_v2(event);
  }
  return waited;
}

Waited Barrier::wait_without_event() {
  const Nanoseconds start = monotonic_now();
  const NoCancellation uncancelled;
  const std::uint64_t generation = Submission::generation();
  ++synchronizing_;
  const bool capturing = !may_touch_context();
  const CUresult result = capturing ? CUDA_SUCCESS : CurrentContext(context_).call(driver::cuCtxSynchronize);
  --synchronizing_;
  if (!capturing && result == CUDA_SUCCESS) note_finished(generation);
  if (!capturing) return {result, monotonic_now() - start};
  // One byte that stays keeps the driver's page mapped, which makes the others 30 times cheaper.
  if (CUdeviceptr anchor = 0; !has_anchor_.exchange(true)) {
    const RelaxedCapture relaxed;
    has_anchor_ = CurrentContext(context_).call(driver::cuMemAlloc_v2, &anchor, 1U) == CUDA_SUCCESS;
  }
  return {wait_through_real_free(context_), monotonic_now() - start};
}

CUresult wait_through_real_free(CUcontext context) {
  const RelaxedCapture relaxed;
  const CurrentContext current(context);
  CUdeviceptr on_device = 0;
  CUresult result = current.call(driver::cuMemAlloc_v2, &on_device, 1U);
  if (result == CUDA_SUCCESS) return driver::cuMemFree_v2(on_device);
  void* on_host = nullptr;
  result = current.call(driver::cuMemHostAlloc, &on_host, 1U, 0U);
  return result == CUDA_SUCCESS ? driver::cuMemFreeHost(on_host) : result;
}

bool Barrier::fence() {
  if (served_by_another(fences_)) return true;
  const std::uint64_t number = fences_.started.load(std::memory_order_relaxed) + 1;
  fences_.started.store(number, std::memory_order_release);
  const bool fenced =
      record_own() == CUDA_SUCCESS && driver::cuCtxWaitEvent(context_, events_.back()) == CUDA_SUCCESS;
  if (fenced) fences_.completed.store(number, std::memory_order_release);
  turn_.unlock();
  return fenced;
}

bool Barrier::record(CUevent event) {
  const Locked locked(turn_);
  return may_touch_context() && driver::cuCtxRecordEvent(context_, event) == CUDA_SUCCESS;
}

void Barrier::confirm_idle() {
  // Long enough to give back a full cache.
  constexpr std::chrono::milliseconds kValidFor(100);
  if (capture_possible() || finished_generation_ != Submission::generation()) return;
  // The wait would keep the context from ending for as long as a kernel runs that has passed no hook.
  ++synchronizing_;
  const bool looks_idle = may_touch_context() && !any_stream_is_busy(context_);
  --synchronizing_;
  if (!looks_idle || wait_without_event().result != CUDA_SUCCESS) return;
  confirmed_to_ = pthread_self();
  confirmed_until_ = deadline_in(kValidFor);
}

bool Barrier::is_confirmed_idle() {
  return pthread_equal(confirmed_to_, pthread_self()) != 0 && monotonic_now() < confirmed_until_ &&
         !capture_under_way() && finished_generation_ == Submission::generation();
}

bool Barrier::worth_waiting_for_idle() {
  if (!has_context_events()) return is_confirmed_idle();
  const Locked locked(turn_);
  if (capture_under_way()) return false;
  return idle_probe_ == nullptr || driver::cuEventQuery(idle_probe_) == CUDA_SUCCESS;
}

bool Barrier::becomes_idle(Nanoseconds deadline) {
  if (!has_context_events()) return is_confirmed_idle();
  CUevent probe = nullptr;
  {
    const Locked locked(turn_);
    if (idle_probe_ == nullptr && create_event(&idle_probe_) != CUDA_SUCCESS) return false;
    probe = idle_probe_;
  }
  if (!record(probe)) return false;
  const RelaxedCapture relaxed;
  CUresult result = CUDA_SUCCESS;
  wait_until(deadline, [&] { return (result = driver::cuEventQuery(probe)) != CUDA_ERROR_NOT_READY; });
  return result == CUDA_SUCCESS;
}

void Barrier::let_capture_begin() CUPOOL_LOCKING(no_thread_safety_analysis) {
  // A suspended barrier records nothing, and its context may be waiting for this thread in order to end.
  for (Backoff backoff; !suspended_.load(); backoff.wait()) {
    if (!turn_.try_lock()) continue;
    turn_.unlock();
    break;
  }
  // cuCtxSynchronize harms a capture only as it starts.
  wait_for_zero(synchronizing_, std::chrono::milliseconds(100));
}

}  // namespace cupool
