// Waits for all of a context's work, as the driver's free does, without ever invalidating a graph capture.
//
// A barrier is an event recorded on the whole context. `turn_` is never held to wait for work that is known
// to be there, and a capture that begins passes through `turn_`, so the two cannot overlap.
#pragma once

#include <pthread.h>

#include <atomic>
#include <vector>

#include "pool/base/clock.h"
#include "pool/base/raise_to.h"
#include "pool/base/spin_lock.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

constexpr bool sleeps_while_waiting(unsigned context_flags) {
  return (context_flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
}

struct Waited {
  CUresult result = CUDA_SUCCESS;
  Nanoseconds time = 0;  // 0 if the GPU was idle.
};

// Only a real free waits for a context's uncaptured work and leaves a capture alone.
CUresult wait_through_real_free(CUcontext context);

class Barrier {
 public:
  static bool has_context_events();

  void attach(CUcontext context) { context_ = context; }
  // These two keep the events out of use during a call that may destroy them with their context.
  void suspend();
  void resume(bool context_died);

  // The host waits for all work queued before the call.
  Waited wait();
  // Later GPU work waits for it. False if that cannot be arranged now.
  bool fence();
  [[nodiscard]] bool has_fenced() const { return fences_.completed.load() != 0; }
  // Whether it has an allocation of its own in the driver.
  [[nodiscard]] bool keeps_a_byte() const { return has_anchor_.load(); }
  // Records the caller's event after all work so far. False during a capture.
  bool record(CUevent event);
  // False at once while the work that defeated the last attempt is still running.
  bool worth_waiting_for_idle();
  bool becomes_idle(Nanoseconds deadline);
  // A driver without context events can show that it is idle only by a wait. The first of these notes that
  // one has covered all work from before Submission::generation() gave this. If none has been seen since, the
  // second waits again, for work that passed no hook. To the calling thread, the context then counts as idle
  // for a moment.
  void note_finished(std::uint64_t generation) { raise_to(finished_generation_, generation); }
  void confirm_idle();
  // An idle GPU answers within the time that this waits.
  bool is_idle() { return becomes_idle(deadline_in(std::chrono::microseconds(10))); }
  // Call after counting a capture and before beginning it.
  void let_capture_begin();

  // For an event that is only queried or waited for on the GPU.
  [[gnu::noinline]] CUresult create_event(CUevent* event) { return create_event(event, false); }

 private:
  // Any barrier that starts after a call was made serves that call, so concurrent frees share one.
  struct Sequence {
    std::atomic<std::uint64_t> started = 0;
    std::atomic<std::uint64_t> completed = 0;
  };

  bool served_by_another(Sequence& sequence) CUPOOL_LOCKING(try_acquire_capability(false, turn_));
  CUresult create_event(CUevent* event, bool blocking);
  // False if a graph capture rules out a call on the whole context.
  bool may_touch_context();
  [[gnu::noinline]] bool follow_scheduling_flags() CUPOOL_REQUIRES(turn_);
  CUresult record_own() CUPOOL_REQUIRES(turn_);
  [[gnu::noinline]] void synchronize_idle_context() CUPOOL_REQUIRES(turn_);
  [[gnu::noinline]] Waited wait_for_event(CUevent event, std::uint64_t attachment, bool blocking);
  [[gnu::noinline]] Waited wait_without_event();
  bool is_confirmed_idle();

  alignas(64) SpinLock turn_;
  Sequence waits_;
  Sequence fences_;
  std::atomic<CUcontext> context_ = nullptr;
  std::atomic<bool> suspended_ = false;
  std::atomic<unsigned> waiting_ = 0;
  std::atomic<unsigned> synchronizing_ = 0;
  std::atomic<std::uint64_t> finished_generation_ = 0;
  std::atomic<pthread_t> confirmed_to_;
  std::atomic<Nanoseconds> confirmed_until_ = 0;
  std::uint64_t attachment_ CUPOOL_GUARDED_BY(turn_) = 0;
  std::uint64_t generation_seen_ CUPOOL_GUARDED_BY(turn_) = 0;
  unsigned idle_waits_in_a_row_ CUPOOL_GUARDED_BY(turn_) = 0;
  std::vector<CUevent> events_ CUPOOL_GUARDED_BY(turn_);
  std::size_t events_created_ CUPOOL_GUARDED_BY(turn_) = 0;
  bool blocking_ CUPOOL_GUARDED_BY(turn_) = false;  // Whether the events put a waiting thread to sleep.
  std::atomic<bool> has_anchor_ = false;
  CUevent idle_probe_ CUPOOL_GUARDED_BY(turn_) = nullptr;
};

}  // namespace cupool
