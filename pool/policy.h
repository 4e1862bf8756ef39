// The sizing decisions, made from a pool's figures alone. docs/memory.md gives the reasons.
#pragma once

#include "pool/arena.h"

namespace cupool {

// How far a request may reach. The wider ones are for when memory has run out.
enum class Reach : std::uint8_t { by_policy, any_hole, anything };

class Policy {
 public:
  Policy(Bytes segment_size, bool carve, Bytes room)
      : segment_size_(segment_size), room_(room), carve_(carve) {}

  // The most that the pool could hold, as last seen.
  void set_room(Bytes room) { room_ = room; }
  // Widens the footprint bound for good if it keeps causing misses.
  void note_miss_at_bound(std::uint64_t allocations);

  // The pool gives back empty segments to stay under this.
  [[nodiscard]] Bytes footprint_bound(const ArenaTotals& totals, Bytes peak_occupied) const {
    return peak_occupied + peak_occupied / 100 * slack_percent_ + segment_size_ + totals.preallocated;
  }

  [[nodiscard]] FitRules rules_for(Bytes size, const ArenaTotals& totals, Reach reach) const {
    if (!carve_) return {0, size};
    if (reach != Reach::by_policy)
      return {kMaxCarvedSegment, reach == Reach::anything ? ~Bytes{0} : round_up(size, kPage)};
    if (size < kPage) return {kPage, kPage};
    // A hole is stranded already, so it may lie in a larger segment than one that is still whole.
    const Bytes largest_empty = std::max(segment_size_, size * kEmptySegmentPerBlock);
    return {std::max(segment_size_, size * kSegmentPerHole),
            std::min(largest_empty, size + may_strand(size, totals))};
  }

  // Whether `bytes` may be kept from use without bringing the pool near its limit.
  [[nodiscard]] bool has_room_for(Bytes bytes, const ArenaTotals& totals) const {
    return (room_ - std::min(room_, totals.occupied)) / kRoomPerStranded >= bytes;
  }

  // An empty segment of at least this size, yet too small, shows that sizes are creeping up.
  static Bytes nearly(Bytes size) { return round_up(size - size / 8, kPage); }
  [[nodiscard]] Bytes new_segment_size(Bytes size, const ArenaTotals& totals, bool creeping_up) const;

 private:
  static constexpr Bytes kEmptySegmentPerBlock = 10;
  static constexpr Bytes kSegmentPerHole = 16;
  static constexpr Bytes kRoomPerStranded = 16;
  static constexpr Bytes kTightSlackPercent = 11;
  static constexpr Bytes kWideSlackPercent = 18;

  // Shrinks to nothing as memory fills, so that a program which just fits bare still fits.
  [[nodiscard]] Bytes may_strand(Bytes size, const ArenaTotals& totals) const {
    const Bytes allowed = (room_ - std::min(room_, totals.occupied + size)) / kRoomPerStranded;
    return carve_ ? allowed - std::min(allowed, totals.stranded()) : 0;
  }

  Bytes segment_size_;
  Bytes room_;
  Bytes slack_percent_ = kTightSlackPercent;
  std::uint64_t misses_paid_off_at_ = 0;
  bool carve_;
};

}  // namespace cupool
