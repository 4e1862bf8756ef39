// The sizing decisions, made from a pool's figures alone. docs/memory.md gives the reasons.
#pragma once

#include "pool/arena.h"
#include "pool/counters.h"

namespace cupool {

// How far a request may reach. The wider ones are for when memory has run out.
enum class Reach : std::uint8_t { by_policy, any_hole, anything };

class Policy {
 public:
  Policy(Bytes segment_size, bool carve, bool often_idle, Bytes room)
      : segment_size_(segment_size),
        room_(room),
        slack_percent_(often_idle ? kTightSlackPercent : kWideSlackPercent),
        misses_are_dear_(!often_idle),
        carve_(carve) {}

  // `room` is the most that the pool could hold, as last seen.
  void set_room(Bytes room, Bytes peak_occupied) {
    room_ = room;
    peak_occupied_ = peak_occupied;
  }
  // Adapts the footprint bound and the fit to misses that keep coming.
  void note_miss_at_bound(const Counters& counters, bool creeping_up);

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
    const Bytes largest_empty = std::max(segment_size_, largest_empty_for(size, totals));
    return {std::max(segment_size_, size * kSegmentPerHole),
            std::min(largest_empty, size + may_strand(size, totals))};
  }

  // Leases keep up to `leasable` bytes from use, and pass over the small holes that only a best fit fills.
  [[nodiscard]] bool allows_leases(Bytes leasable, Bytes in_small_holes, const ArenaTotals& totals) const {
    return (room_ - std::min(room_, totals.occupied)) / kRoomPerStranded >= leasable &&
           in_small_holes <= kPage + totals.occupied / kOccupiedPerSmallHole;
  }

  // An empty segment of at least this size, yet too small, shows that sizes are creeping up.
  static Bytes nearly(Bytes size) { return round_up(size - size / 8, kPage); }
  [[nodiscard]] Bytes new_segment_size(Bytes size, const ArenaTotals& totals, bool creeping_up) const;

 private:
  // A leaky bucket of misses, which allocations pay off.
  class Debt {
   public:
    Debt(std::uint64_t allocations_per_miss, std::uint64_t most)
        : per_miss_(allocations_per_miss), most_(most) {}
    std::uint64_t add(std::uint64_t allocations);
    [[nodiscard]] std::uint64_t unpaid(std::uint64_t allocations) const {
      return (paid_off_at_ - std::min(paid_off_at_, allocations)) / per_miss_;
    }

   private:
    std::uint64_t per_miss_;
    std::uint64_t most_;
    std::uint64_t paid_off_at_ = 0;
  };

  static constexpr std::uint64_t kUnpaidToWiden = 8;
  static constexpr std::uint64_t kUnpaidToLoosen = 48;
  static constexpr std::uint64_t kUnpaidToTighten = 8;
  static constexpr Bytes kEmptySegmentPerBlock = 10;
  static constexpr Bytes kSegmentPerHole = 16;
  static constexpr Bytes kRoomPerStranded = 16;
  static constexpr Bytes kNearlyFullPercent = 80;
  static constexpr Bytes kOccupiedPerSmallHole = 16;
  static constexpr std::uint64_t kManySegments = 64;
  static constexpr Bytes kStrandedPercent = 14;
  static constexpr Bytes kTightSlackPercent = 11;
  static constexpr Bytes kWideSlackPercent = 18;

  [[nodiscard]] Bytes largest_empty_for(Bytes size, const ArenaTotals& totals) const {
    const Bytes tight = size + size / 4;
    const Bytes loose = size * kEmptySegmentPerBlock;
    // A small buffer that takes a large one's segment makes that one miss as well.
    if (growing_) return tight;
    if (totals.segments < kManySegments || misses_are_dear_) return loose;
    // With many segments the leftovers add up, and a miss is one among many allocations.
    const Bytes allowed = totals.reserved / 100 * kStrandedPercent;
    return std::clamp(size + allowed - std::min(allowed, totals.stranded()), tight, loose);
  }
  // Shrinks as memory fills, and is nothing for a program that has come near the end of it.
  [[nodiscard]] Bytes may_strand(Bytes size, const ArenaTotals& totals) const {
    if (!carve_ || std::max(peak_occupied_, totals.occupied + size) > room_ / 100 * kNearlyFullPercent)
      return 0;
    const Bytes allowed = (room_ - totals.occupied - size) / kRoomPerStranded;
    return allowed - std::min(allowed, totals.stranded());
  }

  Bytes segment_size_;
  Bytes room_;
  Bytes peak_occupied_ = 0;
  Bytes slack_percent_;
  Debt misses_{100, kUnpaidToLoosen};
  Debt growth_misses_{500, 2 * kUnpaidToTighten};
  Bytes last_peak_ = 0;
  bool growing_ = false;
  bool misses_are_dear_;
  bool carve_;
};

}  // namespace cupool
