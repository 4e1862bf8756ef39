// Where segments come from: the driver, a replayed trace, or a fake. Never called under a pool's lock.
#pragma once

#include "pool/cache/request.h"

namespace cupool {

struct Acquired {
  Outcome outcome = Outcome::ok;
  int error = 0;  // The source's own code, for source_error.
  Address base = 0;
  bool poolable = true;  // Otherwise the program could tell a part of it from an allocation of its own.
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
  // The range is gone already, with its context.
  virtual void forget(Range range) = 0;
};

}  // namespace cupool
