// Where a block may go, and how large a new segment is. docs/architecture/pool.md has the rules in words.
#pragma once

#include "pool/policy/retention.h"

namespace cupool {

// How far a request may reach. The wider ones are for when memory has run out.
enum class Reach : std::uint8_t { by_policy, any_hole, anything };

// How many more bytes may be put at risk of stranding, and how many in all.
struct RiskLeft {
  Bytes left = 0;
  Bytes whole = 0;

  // Large blocks leave an eighth to the pages of small ones, which would otherwise get no cache at all.
  [[nodiscard]] Bytes for_block(Bytes size) const { return size < kPage ? left : beyond(left, whole / 8); }
};

// Each `size` here is what the driver would take for the block: Arena::size_for().
class Placement {
 public:
  Placement(Bytes segment_size, bool carve, bool isolates)
      : segment_size_(segment_size), carve_(carve), isolates_(isolates) {}

  // Whether the block may be in a segment that is larger than itself.
  [[nodiscard]] bool shares(Bytes size, const ArenaTotals& totals) const {
    return carve_ && (size < kPage || (!isolates_ && !too_much_is_retired(totals)));
  }

  [[nodiscard]] FitRules rules_for(Bytes size, Reach reach, RiskLeft risk, const ArenaTotals& totals,
                                   Bytes peak_occupied) const {
    const bool ran_out = reach != Reach::by_policy;
    if (!carve_) return {.largest_empty = size, .carve = false};
    if (isolates_ && size >= kPage) {
      return {.largest_empty = size,
              .carve = false,
              .carve_preallocated = ran_out || !too_much_is_retired(totals)};
    }
    if (ran_out)
      return {kMaxCarvedSegment, reach == Reach::anything ? kUnlimited : round_up(size, kPage), kUnlimited};
    if (!shares(size, totals)) return {.largest_empty = size, .carve = false};
    if (size < kPage) return {kPage, kPage, risk.for_block(size)};
    const Bytes largest = std::max(segment_size_, size * kLoosestFit);
    // What the block leaves of an empty segment cannot go back, so it has to fit within the footprint bound.
    const Bytes margin = footprint_margin(peak_occupied, segment_size_, isolates_);
    const Bytes may_strand = beyond(margin, totals.stranded());
    return {largest, std::clamp(size + may_strand, segment_size_, largest), risk.for_block(size)};
  }

  // Gives `size` itself for a block that is to have nothing beside it.
  [[nodiscard]] Bytes new_segment_size(Bytes size, const ArenaTotals& totals) const {
    if (!shares(size, totals) || too_much_is_retired(totals)) return size;
    if (size < kPage) return kPage;
    // A whole number of such blocks, since more of the same size is the likeliest next request.
    return size % kPage == 0 ? std::max(size, segment_size_ / size * size) : size;
  }

  // Leases keep `leasable` bytes from use, and pass over the small holes that only a best fit fills.
  static bool allows_leases(Bytes leasable, Bytes room, const Arena& arena) {
    // Either kind of waste stays under this part of the memory that it is compared with.
    constexpr Bytes kPartWasted = 16;
    const Bytes occupied = arena.totals().occupied;
    const Bytes room_left = beyond(room, occupied);
    return leasable <= room_left / kPartWasted &&
           arena.index().bytes_in_small_holes() <= kPage + occupied / kPartWasted &&
           // A lease would keep an exported page in use after the driver's own had gone.
           !arena.any_exported_pages();
  }

 private:
  // A block goes in a segment of up to this many times its size. Less gives more misses, and 16 strands too
  // much when one model follows another.
  static constexpr Bytes kLoosestFit = 10;

  // Exports and forks retire memory, which stays stranded while another block in its segment is live. One
  // fork retires about two segments. More than that shows a program that keeps doing it.
  [[nodiscard]] bool too_much_is_retired(const ArenaTotals& totals) const {
    return totals.retired > 2 * segment_size_;
  }

  Bytes segment_size_;
  bool carve_;
  bool isolates_;
};

}  // namespace cupool
