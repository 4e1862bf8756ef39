// Where segments come from: the driver, a replayed trace, or a fake. Never called under a pool's lock.
#pragma once

#include "pool/base/clock.h"
#include "pool/cache/request.h"

namespace cupool {

struct Acquired {
  Outcome outcome = Outcome::ok;
  int error = 0;  // The source's own code, for source_error.
  Address base = 0;
  bool poolable = true;  // Otherwise the program could tell a part of it from an allocation of its own.
};

// Bounds the asking that one failed call does. A busy neighbour may fill its cache again in between.
class NeighbourRounds {
 public:
  // A time that has passed once there are to be no more rounds.
  Nanoseconds next_deadline() {
    if (rounds_ == 0) deadline_ = deadline_in(kLongestWait);
    return ++rounds_ <= kMostRounds ? deadline_ : 0;
  }

 private:
  // With the retry that follows it, the wait stays under a second.
  static constexpr std::chrono::milliseconds kLongestWait{900};
  static constexpr int kMostRounds = 3;

  int rounds_ = 0;
  Nanoseconds deadline_ = 0;
};

// What giving memory back may cost.
enum class Urgency : std::uint8_t {
  quietly,  // It waits for no kernel and holds up no thread.
  in_free,  // The program's own free is waiting for the GPU, so one release may do what that does bare.
  now,      // Memory has run out, or the program asked. The caller may wait for the GPU.
};

enum class Released : std::uint8_t {
  go_on,
  stop,    // It is released, and another would cost more than the urgency allows.
  failed,  // Only a context that is beyond use refuses, and its memory goes with it.
};

class SegmentSource {
 public:
  SegmentSource() = default;
  SegmentSource(const SegmentSource&) = delete;
  SegmentSource& operator=(const SegmentSource&) = delete;
  virtual ~SegmentSource() = default;

  virtual Acquired acquire(Bytes size, SegmentKind kind) = 0;
  // What acquire() could still give. It may be an estimate, unless it is less than `wanted`.
  virtual Bytes available(Bytes wanted) = 0;
  // Has the process's other caches in the same memory give back what they hold. Gives the bytes.
  virtual Bytes empty_other_caches(Urgency /*urgency*/) { return 0; }
  // Asks other processes to give back what they cache. True if one did before the deadline.
  virtual bool ask_neighbours(Nanoseconds /*deadline*/) { return false; }

  // Starts a run of releases, unless this is no time for one. A source has one run at a time.
  virtual bool begin_releases(Urgency urgency) = 0;
  virtual Released release(Range range) = 0;
  // Gives the bytes that the driver has got back. Releases that are held up count towards a later run.
  virtual Bytes end_releases() = 0;
  // Released, and not yet counted by end_releases().
  [[nodiscard]] virtual Bytes held_up() const { return 0; }

  // The range is gone already, with its context.
  virtual void forget(Range range) = 0;
};

}  // namespace cupool
