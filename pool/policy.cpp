#include "pool/policy.h"

#include <utility>

namespace cupool {

std::uint64_t Policy::Debt::add(std::uint64_t allocations) {
  paid_off_at_ = std::max(paid_off_at_, allocations);
  paid_off_at_ = std::min(paid_off_at_ + per_miss_, allocations + most_ * per_miss_);
  return unpaid(allocations);
}

void Policy::note_miss_at_bound(const Counters& counters, bool creeping_up) {
  const std::uint64_t unpaid = misses_.add(counters.allocations);
  if (unpaid >= kUnpaidToWiden) slack_percent_ = kWideSlackPercent;
  if (unpaid >= kUnpaidToLoosen) misses_are_dear_ = true;

  // Sizes that only vary soon stop raising the peak.
  const bool new_peak =
      std::exchange(last_peak_, counters.peak_occupied_bytes) < counters.peak_occupied_bytes;
  if (creeping_up && new_peak && growth_misses_.add(counters.allocations) >= kUnpaidToTighten)
    growing_ = true;
  if (growth_misses_.unpaid(counters.allocations) == 0) growing_ = false;
}

Bytes Policy::new_segment_size(Bytes size, const ArenaTotals& totals, bool creeping_up) const {
  if (size < kPage) return kPage;
  // A whole number of such blocks, since more of the same size is the likeliest next request.
  Bytes wanted = std::max(size, segment_size_ / size * size);
  if (creeping_up) wanted = std::max(wanted, round_up(size + size / 13, kPage));
  return wanted - size <= may_strand(size, totals) ? wanted : size;
}

}  // namespace cupool
