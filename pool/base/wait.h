// The one way to wait for something that cannot wake the waiter.
#pragma once

#include "pool/base/clock.h"
#include "pool/base/spin_lock.h"

namespace cupool {

inline constexpr Nanoseconds kNoDeadline = ~Nanoseconds{0};

// Polls until the condition holds, and says whether it did by the deadline. It looks at least once.
template <typename Condition>
bool wait_until(Nanoseconds deadline, Condition holds) {
  for (Backoff backoff; !holds(); backoff.wait()) {
    if (deadline != kNoDeadline && monotonic_now() > deadline) return false;
  }
  return true;
}

}  // namespace cupool
