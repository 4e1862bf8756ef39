// Where a block may go, and how large a new segment is. docs/memory.md has the rules in words.
#pragma once

#include "pool/heap/arena.h"

namespace cupool {

// How far a request may reach. The wider ones are for when memory has run out.
enum class Reach : std::uint8_t { by_policy, any_hole, anything };

// How large an empty segment a block may start on.
enum class Fit : std::uint8_t {
  frugal,    // Loose, until the leftovers add up.
  loose,     // Misses are dear.
  tight,     // Buffers grow, and a small one that takes a large one's segment makes that one miss too.
  unshared,  // Blocks are being exported. Those are never reused, so they would strand their segments.
};

// How many more bytes may be put at risk of stranding, and how many in all.
struct RiskAllowance {
  Bytes left = 0;
  Bytes whole = 0;

  // Large blocks leave a part to the pages of small ones, which would otherwise get no cache at all.
  [[nodiscard]] Bytes for_block(Bytes size) const {
    constexpr Bytes kPartForPages = 8;
    return size < kPage ? left : left - std::min(left, whole / kPartForPages);
  }
};

class Placement {
 public:
  // A block starts on an empty segment of up to this many times its size. Less gives more misses, and 16
  // strands too much when one model follows another.
  static constexpr Bytes kLoosestFit = 10;

  Placement(Bytes segment_size, bool carve, bool isolates)
      : segment_size_(segment_size), carve_(carve), isolates_(isolates) {}

  void set_fit(Fit fit) { fit_ = fit; }
  // Whether the block always has a segment to itself.
  [[nodiscard]] bool isolates(Bytes size) const { return isolates_ && size >= kPage; }
  [[nodiscard]] bool carves(Bytes size) const {
    return carve_ && (size < kPage || (fit_ != Fit::unshared && !isolates_));
  }

  [[nodiscard]] FitRules rules_for(Bytes size, Reach reach, RiskAllowance risk,
                                   const ArenaTotals& totals) const {
    constexpr Bytes kAny = ~Bytes{0};
    if (isolates(size) && carve_)
      return {.largest_empty = size,
              .carve = false,
              .carve_preallocated = fit_ != Fit::unshared || reach != Reach::by_policy};
    if (reach != Reach::by_policy && carve_)
      return {kMaxCarvedSegment, reach == Reach::anything ? kAny : round_up(size, kPage), kAny};
    if (!carves(size)) return {.largest_empty = size, .carve = false};
    if (size < kPage) return {kPage, kPage, risk.for_block(size)};
    return {std::max(segment_size_, size * kSegmentPerHole),
            std::max(segment_size_, largest_empty_for(size, totals)), risk.for_block(size)};
  }

  // A segment from this size up that is too small for the request has been outgrown by a step that a spare
  // covers.
  static Bytes nearly(Bytes size) { return (size - size / kPartToSpare) / kPage * kPage; }
  [[nodiscard]] Bytes new_segment_size(Bytes size, bool outgrew_a_segment) const {
    if (size < kPage || !carves(size)) return round_up(size, kPage);
    // A whole number of such blocks, since more of the same size is the likeliest next request.
    const Bytes several = std::max(size, segment_size_ / size * size);
    return outgrew_a_segment ? std::max(several, round_up(size + size / kPartToSpare, kPage)) : several;
  }

  // Leases keep `leasable` bytes from use, and pass over the small holes that only a best fit fills.
  static bool allows_leases(Bytes leasable, Bytes room, const Arena& arena) {
    // Either kind of waste stays under this part of the memory that it is compared with.
    constexpr Bytes kPartWasted = 16;
    const Bytes occupied = arena.totals().occupied;
    const Bytes room_left = room - std::min(room, occupied);
    return leasable <= room_left / kPartWasted &&
           arena.index().bytes_in_small_holes() <= kPage + occupied / kPartWasted &&
           // A lease would keep an exported page in use after the driver's own had gone.
           !arena.any_exported_pages();
  }

 private:
  // A hole is stranded already, so it may lie in a larger segment than one that is still whole.
  static constexpr Bytes kSegmentPerHole = 16;
  // Just under the footprint bound's slack, since leftovers cannot be given back to meet the bound.
  static constexpr Bytes kLeftoverPercent = 11;
  // Wider than the spare, so that a buffer's own segment stays a fit, and too narrow for another buffer's.
  static constexpr Bytes kPartOverWhenTight = 4;
  // About 8%: every buffer can have its spare within the footprint bound.
  static constexpr Bytes kPartToSpare = 13;

  [[nodiscard]] Bytes largest_empty_for(Bytes size, const ArenaTotals& totals) const {
    const Bytes tight = size + size / kPartOverWhenTight;
    const Bytes loose = size * kLoosestFit;
    if (fit_ != Fit::frugal) return fit_ == Fit::tight ? tight : loose;
    const Bytes leftovers_allowed = totals.reserved / 100 * kLeftoverPercent;
    return std::clamp(size + leftovers_allowed - std::min(leftovers_allowed, totals.stranded()), tight,
                      loose);
  }

  Bytes segment_size_;
  bool carve_;
  bool isolates_;
  Fit fit_ = Fit::frugal;
};

}  // namespace cupool
