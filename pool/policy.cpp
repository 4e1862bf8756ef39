#include "pool/policy.h"

namespace cupool {

// A leaky bucket: 100 allocations pay off one miss.
void Policy::note_miss_at_bound(std::uint64_t allocations) {
  constexpr std::uint64_t kAllocationsPerMiss = 100;
  constexpr std::uint64_t kMostUnpaid = 8;
  misses_paid_off_at_ = std::max(misses_paid_off_at_, allocations) + kAllocationsPerMiss;
  if (misses_paid_off_at_ - allocations > kMostUnpaid * kAllocationsPerMiss)
    slack_percent_ = kWideSlackPercent;
}

Bytes Policy::new_segment_size(Bytes size, const ArenaTotals& totals, bool creeping_up) const {
  if (size < kPage) return kPage;
  // A whole number of such blocks, since more of the same size is the likeliest next request.
  Bytes wanted = std::max(size, segment_size_ / size * size);
  if (creeping_up) wanted = std::max(wanted, round_up(size + size / 13, kPage));
  return wanted - size <= may_strand(size, totals) ? wanted : size;
}

}  // namespace cupool
