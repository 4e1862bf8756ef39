// Where segments go back to: the driver, a replayed trace, or a fake. Never called under a pool's lock.
#pragma once

#include "pool/base/address.h"
#include "pool/reclaim/cache.h"

namespace cupool {

enum class Released : std::uint8_t {
  go_on,
  stop,    // It is released, and another would cost more than the urgency allows.
  failed,  // Only a context that is beyond use refuses, and its memory goes with it.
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
