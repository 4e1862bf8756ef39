#include "shim/release/real_frees.h"

#include "shim/sync/captures.h"
#include "shim/sync/contexts.h"

namespace cupool {

using namespace std::chrono_literals;

bool RealFrees::allow(Urgency urgency) {
  if (holds_launches()) return true;
  const bool may_wait = urgency > Urgency::if_idle;
  // With the gate closed, the free could wait for another context's kernel, and that for a launch.
  if (migrates_ && several_live_contexts()) return may_wait;
  if (urgency == Urgency::now) wait_for_idle_gpu();
  if (may_wait) return true;

  // Launches are held only briefly to see whether the GPU is idle.
  constexpr auto kQuietPatience = 200us;
  // After a failed look, wait this long before holding launches again.
  constexpr auto kPause = 20ms;
  if (monotonic_now() < next_quiet_attempt_ ||
      (urgency == Urgency::quietly && !Submission::others_are_quiet()) ||
      !context_.barrier().worth_waiting_for_idle())
    return false;
  if (idle_.emplace(context_, kQuietPatience)) return true;
  next_quiet_attempt_ = deadline_in(kPause);
  return false;
}

// Waits with the gate open, where a real free would block the threads that the GPU may be waiting for. The
// gate then stays closed for longer each round, until the work that is queued fits in.
void RealFrees::wait_for_idle_gpu() {
  // Most programs have less than this queued.
  constexpr auto kFirstPatience = 10ms;
  // After this, the free goes ahead as the program's own would.
  constexpr auto kLastPatience = 20s;
  for (auto patience = kFirstPatience; patience < kLastPatience; patience *= 2) {
    if (!Barrier::has_context_events() || capture_possible() || idle_.emplace(context_, patience)) return;
    if (context_.barrier().wait().result != CUDA_SUCCESS) return;
    context_.wait_for_peers();
  }
}

}  // namespace cupool
