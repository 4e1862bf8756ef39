// A pool's records. A copy is a snapshot, which is checked and reported without the lock.
#pragma once

#include <string>

#include "pool/cache/statistics.h"
#include "pool/heap/occupancy.h"

namespace cupool {

struct PoolState {
  // Takes a block that is in no list. On a stream's lane, may throw std::bad_alloc with nothing changed.
  Tick add_pending(BlockId id, Lane lane, std::uint32_t frees) {
    const Tick tick = occupancy.add(arena, id, lane, frees);
    std::uint64_t& peak = statistics.counters.peak_pending_bytes;
    peak = std::max(peak, occupancy.pending_bytes());
    return tick;
  }

  std::uint64_t last_serial = 0;
  Bytes freeing_bytes = 0;  // In frees that are under way.
  Arena arena;
  Occupancy occupancy;
  Statistics statistics;
};

// The checker's findings, and whatever in the statistics disagrees with the arena.
std::vector<std::string> find_violations(const PoolState& state);

}  // namespace cupool
