// The driver's own free waits for the GPU and blocks other threads meanwhile. A kernel that waits for one of
// those threads would never end. So outside the program's own free, cupool makes one only under this guard.
#pragma once

#include <optional>

#include "shim/sync/context.h"
#include "shim/sync/submission_gate.h"

namespace cupool {

// While this is true, the context and its peers have no work, and new launches wait at the gate.
class IdleGpu {
 public:
  // An idle GPU answers within this time.
  static constexpr std::chrono::microseconds kPatience{1000};
  // Before the program's first launch there is no work to look for, and an old driver has no way to look.
  enum class Look : std::uint8_t { always, after_first_launch };

  explicit IdleGpu(Context& context, std::chrono::nanoseconds patience = kPatience,
                   Look look = Look::always) {
    const Nanoseconds deadline = deadline_in(patience);
    const bool idle =
        gate_.emplace(deadline) && ((look == Look::after_first_launch && !Submission::any_so_far()) ||
                                    context.becomes_idle_with_its_peers(deadline));
    if (!idle) gate_.reset();
  }

  explicit operator bool() const { return gate_.has_value(); }

 private:
  std::optional<ClosedGate> gate_;
};

}  // namespace cupool
