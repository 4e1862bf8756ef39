// Something that holds slack and can give it back: a pool, the driver's default pool, or blocks that are
// waiting for a clear. A Broker knows the caches of one card, or of the host, only in this form.
#pragma once

#include <optional>

#include "pool/cache/counters.h"
#include "pool/reclaim/waiter.h"

namespace cupool {

// What giving memory back may cost.
enum class Urgency : std::uint8_t {
  quietly,  // It waits for no kernel.
  if_idle,  // The same, but someone is waiting, so it may hold launches for a moment even in a busy program.
  in_free,  // The program's own free has waited for the GPU, so one release may do what that does bare.
  as_the_free,  // The release is the program's free of that very segment.
  now,          // Memory has run out, or the program asked. The caller may wait for the GPU.
};

struct Demand {
  Bytes bytes = kUnlimited;
  Urgency urgency = Urgency::quietly;
  bool preallocated_too = true;
  // A call is short of memory. Otherwise the user has asked for the caches to be emptied.
  bool is_shortage = false;
};

// What other threads are doing in a cache that may make room.
struct Movement {
  bool under_way = false;
  std::uint64_t finished = 0;
};

class Cache {
 public:
  Cache() = default;
  Cache(const Cache&) = delete;
  Cache& operator=(const Cache&) = delete;
  virtual ~Cache() = default;

  // Ends what keeps freed memory from going back, such as work that may still use it.
  virtual void settle(Effort /*effort*/) {}
  // Gives the bytes released, which may be more or less than the demand.
  virtual Bytes give_back(const Demand& demand) = 0;
  // How much more would be free after it had given everything back. Nothing if it cannot tell.
  virtual std::optional<Bytes> releasable() = 0;
  [[nodiscard]] virtual Movement movement() const { return {}; }
  // Gives back what is idle or over a bound. Called from time to time on cupool's own thread.
  virtual void tend(Nanoseconds now, bool crowded) = 0;

 private:
  friend class Broker;
  Cache* next_ = nullptr;
};

}  // namespace cupool
