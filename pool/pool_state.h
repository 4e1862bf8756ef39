// Everything that a pool's lock guards. A copy is a snapshot, which is checked and reported without the lock.
#pragma once

#include "pool/counters.h"
#include "pool/history.h"
#include "pool/occupancy.h"

namespace cupool {

struct PoolState {
  Arena arena;
  Occupancy occupancy;
  Counters counters;
  Timeline timeline;
  SiteTotals sites;
  std::vector<OutOfMemoryEvent> out_of_memory;
};

}  // namespace cupool
