// Which empty segments a pool gives back. docs/architecture/pool.md has the rules in words.
#pragma once

#include "pool/base/clock.h"
#include "pool/heap/arena.h"
#include "pool/policy/recent_sizes.h"

namespace cupool {

// A block that is about to be allocated in a new segment.
struct NewSegment {
  Bytes block = 0;
  Bytes segment = 0;
  Bytes risk = 0;  // What it would put at risk of stranding.
};

// What has been unused since before this time is idle. A cache is `crowded` while the allowance turns memory
// away. It then keeps only what the program is still using, to make room for the sizes that it uses now.
inline Nanoseconds idle_before(Nanoseconds now, Interval idle_release, bool crowded) {
  // Longer than a step of most training loops.
  constexpr std::chrono::milliseconds kIdleWhileCrowded(1000);
  if (crowded) idle_release = std::min(idle_release.value_or(kIdleWhileCrowded), kIdleWhileCrowded);
  return idle_release ? beyond(now, in_nanoseconds(*idle_release)) : 0;
}

// The footprint bound keeps a small program small on a large card. This is what it allows beyond the peak of
// live bytes.
inline Bytes footprint_margin(Bytes peak_occupied, Bytes segment_size, bool isolates) {
  // The promise is 1.2 times. Stranded memory cannot go back, so this leaves it a little room.
  constexpr Bytes kPercentOverPeak = 19;
  // With a segment for each block, a large miss may have to evict more of them than one run of releases
  // takes.
  constexpr Bytes kPercentIfIsolated = 15;
  return peak_occupied / 100 * (isolates ? kPercentIfIsolated : kPercentOverPeak) + segment_size;
}

// By how much a pool would pass that bound.
inline Bytes excess_footprint(const ArenaTotals& totals, Bytes peak_occupied, Bytes segment_size,
                              bool isolates, NewSegment coming) {
  const Bytes peak = std::max(peak_occupied, totals.occupied + coming.block);
  const Bytes bound = peak + footprint_margin(peak, segment_size, isolates) + totals.preallocated;
  return beyond(totals.reserved + coming.segment, bound);
}

// The longest idle of the empty segments that would end the excess alone, or else the largest. One release
// then does for most calls, and small segments stay, which save the most time for their bytes.
inline SegmentId segment_to_end(Bytes excess, const Arena& arena) {
  SegmentId largest = kNone;
  for (SegmentId id = arena.empty(SegmentKind::pooled).head; id != kNone; id = arena.segment(id).next) {
    const Bytes size = arena.segment(id).range.size;
    if (size >= excess) return id;
    if (largest == kNone || size > arena.segment(largest).range.size) largest = id;
  }
  return largest;
}

// For an excess that a free has caused, in a device pool that clears. A large segment that has just become
// empty is not cleared yet, so it goes itself. Otherwise a program that frees more than the allowance holds
// would have each block cleared only to be evicted by the next.
inline SegmentId segment_to_end_after_a_free(Bytes excess, const Arena& arena) {
  const SegmentId newest = arena.empty(SegmentKind::pooled).tail;
  return newest != kNone && arena.segment(newest).range.size >= kCostlyToClear
             ? newest
             : segment_to_end(excess, arena);
}

}  // namespace cupool
