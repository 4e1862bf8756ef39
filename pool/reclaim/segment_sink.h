// Where segments go back to: the driver, a replayed trace, or a fake. Never called under a pool's lock.
#pragma once

#include <algorithm>

#include "pool/base/address.h"
#include "pool/reclaim/cache.h"

namespace cupool {

enum class Released : std::uint8_t {
  go_on,
  stop,    // It is released, and another would cost more than the urgency allows.
  failed,  // Only a context that is beyond use refuses, and its memory goes with it.
};

// Ends a run of stream-ordered releases after about 3 ms of the driver's work. The driver does that work only
// at the synchronization that follows them, so a clock could not tell.
class WorkOfARun {
 public:
  explicit WorkOfARun(Urgency urgency) : is_bounded_(urgency != Urgency::now) {}

  Released add(Range segment) {
    work_ += std::max(segment.size, kCheapestSegment);
    return is_bounded_ && work_ >= kMostWork ? Released::stop : Released::go_on;
  }

 private:
  // A smaller segment takes the driver as long as one of this size.
  static constexpr Bytes kCheapestSegment = 128 * kMiB;
  static constexpr Bytes kMostWork = 32 * kCheapestSegment;

  bool is_bounded_;
  Bytes work_ = 0;
};

class SegmentSink {
 public:
  SegmentSink() = default;
  SegmentSink(const SegmentSink&) = delete;
  SegmentSink& operator=(const SegmentSink&) = delete;
  virtual ~SegmentSink() = default;

  // Starts a run of releases, unless this is no time for one. A sink has one run at a time.
  virtual bool begin_releases(Urgency urgency) = 0;
  virtual Released release(Range range) = 0;
  // Gives the bytes that the driver has got back. Releases that are held up count towards a later run.
  virtual Bytes end_releases() = 0;
  // Released, and not yet counted by end_releases().
  [[nodiscard]] virtual Bytes held_up() const { return 0; }
  // Does what earlier runs have left for a caller with more time.
  virtual void finish_deferred_work() {}
  // Whether a release has to be the driver's own free, which waits for the GPU.
  [[nodiscard]] virtual bool release_waits() const { return false; }
};

}  // namespace cupool
