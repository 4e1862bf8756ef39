// A picture of a pool's segments, now or at its peak.
#pragma once

#include <vector>

#include "pool/heap/arena.h"

namespace cupool {

struct MappedSegment {
  // Neighbours in the same state make one run. Leased blocks and those being freed count as live, and dirty
  // ones as free.
  struct Run {
    Range range;
    BlockState state = BlockState::free;
  };
  Range range;
  Bytes busy_bytes = 0;
  std::vector<Run> runs;
};

// By address: the first `most` segments, and twice as many runs.
std::vector<MappedSegment> map_segments(const Arena& arena, std::size_t most);

// The map as it was just before a free, within a step of the most that was ever occupied.
class PeakMap {
 public:
  void note_free(const Arena& arena) {
    if (arena.totals().occupied >= next_at_) take(arena);
  }
  [[nodiscard]] Bytes occupied() const { return occupied_; }
  [[nodiscard]] const std::vector<MappedSegment>& segments() const { return segments_; }

 private:
  [[gnu::cold, gnu::noinline]] void take(const Arena& arena) noexcept;

  Bytes next_at_ = 1;
  Bytes occupied_ = 0;
  std::vector<MappedSegment> segments_;
};

}  // namespace cupool
