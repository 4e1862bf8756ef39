// Where a pool gets its memory: the driver, a replayed trace, or a fake. Never called under the pool's lock.
#pragma once

#include <functional>

#include "pool/block.h"

namespace cupool {

enum class Outcome : std::uint8_t { ok, out_of_memory, over_limit, backend_error };

struct Acquired {
  Outcome outcome = Outcome::ok;
  int error = 0;  // The backend's own code, for backend_error.
  Address base = 0;
};

// Releasing memory waits for the GPU, which an allocation is not expected to do.
enum class Urgency : std::uint8_t {
  if_idle,
  if_soon_idle,
  now,  // Memory has run out, or the user asked.
};

// How hard to try to end the occupancy of pending blocks.
enum class Effort : std::uint8_t {
  poll,     // Only notice what has finished.
  reorder,  // Make later work wait, if the host need not.
  wait,
};

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual Acquired acquire(Bytes size, SegmentKind kind) = 0;
  virtual void release(Range range) = 0;
  // The range is gone already, with its context.
  virtual void forget(Range /*range*/) {}
  // What acquire() could still give.
  virtual Bytes available() = 0;
  // Runs `releases` if release() may be called with this urgency, and says whether it did.
  virtual bool when_safe(Urgency /*urgency*/, const std::function<void()>& releases) {
    releases();
    return true;
  }
  // Calls Pool::pass() for the work that it finds, or makes, harmless.
  virtual void settle(Effort /*effort*/) {}
  // Gives the oldest pending blocks a moment, if that keeps no GPU idle. True once it has passed some.
  virtual bool await_oldest_frees() { return false; }
};

}  // namespace cupool
