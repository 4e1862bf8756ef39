// A way to wait for the work that keeps a pool's freed blocks pending. It passes their lanes in the pool.
#pragma once

#include "pool/base/clock.h"

namespace cupool {

// For work that the bare driver would not have waited for. It may be waiting for the very thread that waits.
inline constexpr std::chrono::seconds kLongestWaitForOthers(5);

// How hard to try.
enum class Effort : std::uint8_t {
  poll,     // Only notice what has finished.
  reorder,  // Make later work wait, if the host need not.
  wait,
};

// As it stands, it suits a pool whose frees all wait.
class Waiter {
 public:
  Waiter() = default;
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;
  virtual ~Waiter() = default;

  virtual void settle(Effort /*effort*/) {}
  // Gives the oldest pending blocks until the deadline, if that keeps no GPU idle. True once it has passed
  // some.
  virtual bool await_oldest_frees(Nanoseconds /*deadline*/) { return false; }
};

}  // namespace cupool
