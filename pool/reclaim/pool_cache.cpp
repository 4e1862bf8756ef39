#include "pool/reclaim/pool_cache.h"

#include <utility>

namespace cupool {

template <typename Next>
PoolCache::Run PoolCache::release_each(Urgency urgency, Next next) {
  Transit transit(*this);
  if (!sink_.begin_releases(urgency)) return {};
  const Nanoseconds start = monotonic_now();
  Run run{.begun = true};
  std::uint64_t segments = 0;
  for (Released result = Released::go_on; result == Released::go_on; ++segments) {
    const Range range = next();
    if (range.size == 0) break;
    result = sink_.release(range);
    run.failed = result == Released::failed;
    run.released += range.size;
  }
  note_released(segments, sink_.end_releases());
  pool_.count(&Counters::driver_free_ns, segments != 0 ? monotonic_now() - start : 0);
  return run;
}

void PoolCache::note_released(std::uint64_t segments, Bytes returned) {
  if (returned != 0) {
    pool_.budget().refund(returned);
    broker_.note_return();
  }
  pool_.count(&Counters::driver_frees, segments);
}

void PoolCache::settle(Effort effort) {
  pool_.end_leases();
  if (pool_.pending().bytes != 0) waiter_.settle(effort);
}

Bytes PoolCache::give_back(const Demand& demand) {
  // The driver moves managed pages out of the way by itself, so no call waits for the GPU to have them freed.
  const Urgency urgency = demand.is_shortage && pool_.config().migrates
                              ? std::min(demand.urgency, Urgency::if_idle)
                              : demand.urgency;
  const Counter reason = demand.is_shortage ? &Counters::evictions : nullptr;
  const auto in_pool = [&] {
    const ArenaTotals totals = pool_.sums().totals;
    return demand.preallocated_too ? totals.releasable() : totals.cached;
  };
  // No more than there is now, so that this ends while other threads refill the cache.
  const Bytes wanted = std::min(demand.bytes, in_pool());
  Bytes released = 0;
  const auto next = [&] {
    const Range range = released < wanted
                            ? pool_.remove_towards(wanted - released, demand.preallocated_too, reason)
                            : Range();
    released += range.size;
    return range;
  };
  for (bool goes_on = wanted != 0 || sink_.held_up() != 0; goes_on;)
    goes_on = release_each(urgency, next).released != 0 && released < wanted;
  sink_.finish_deferred_work();
  return released;
}

std::optional<Bytes> PoolCache::releasable() {
  pool_.end_leases();
  const Bytes cached = pool_.sums().totals.releasable();
  // No one can tell how many managed pages lie on the card.
  if (pool_.config().migrates) return cached == 0 ? std::optional(Bytes{0}) : std::nullopt;
  return cached + pool_.pending().bytes + pool_.frees().under_way + sink_.held_up();
}

Movement PoolCache::movement() const {
  const bool in_transit = in_transit_.load() != 0;
  const auto [freeing, frees] = pool_.frees();
  return {in_transit || freeing != 0, frees + arrivals_.load()};
}

void PoolCache::tend(Nanoseconds now, bool crowded) {
  pool_.advance_time(now);
  pool_.set_crowded(crowded_.exchange(false) || crowded);
  // A run is short, so that no other thread waits long for it. Counting the segments ends this while other
  // threads refill the cache.
  for (std::uint64_t runs = pool_.sums().totals.segments; trim(Urgency::quietly) && runs != 0;) --runs;
}

bool PoolCache::has_allowance_for(const Holdings& more) {
  const Budget& budget = pool_.budget();
  broker_.claim(budget.charge_for(more));
  if (budget.excess(more) == 0) return true;
  // A bound of this kind of memory alone is no reason for other caches to shrink.
  if (broker_.allowance().excess(budget.charge_for(more)) != 0) broker_.note_crowded();
  crowded_ = true;
  return false;
}

bool PoolCache::trim(Urgency urgency, NewSegment coming) {
  // A segment that is never used again is no reason to claim more.
  if (!pool_.has_condemned_segment()) has_allowance_for({.at_risk = coming.risk});
  // Where releases are slow, a small block does better to go to the driver than to evict a large segment.
  if (sink_.release_waits()) coming.risk = 0;
  Run run;
  const bool has_surplus = pool_.has_surplus(coming);
  // A synchronization can end many frees at once. Bare, it gives all of them back too.
  for (bool goes_on = has_surplus || sink_.held_up() != 0; goes_on;) {
    run = release_each(urgency, [&] { return pool_.remove_surplus(coming); });
    goes_on = run.released != 0 && broker_.is_overcommitted() && pool_.has_surplus({});
  }
  // Any other excess is that of another thread's free, which is about to end it.
  const bool is_stuck = has_surplus && !run.begun && !movement().under_way;
  if (is_stuck || pool_.budget().excess() == 0) pool_.budget().note_peak_slack();
  return run.released != 0;
}

bool PoolCache::release(Range range) {
  return release_each(Urgency::now, [&] { return std::exchange(range, {}); }).begun;
}

bool PoolCache::has_to_release(const Claim& claim) {
  if (claim.adds_to_cache <= pool_.budget().largest_cached())
    has_allowance_for({.cached = claim.adds_to_cache});
  return pool_.goes_with_its_segment(claim);
}

PoolCache::FreeByRelease PoolCache::free_by_release(const Claim& claim) {
  bool asked = false;
  const Run run = release_each(
      Urgency::as_the_free, [&] { return std::exchange(asked, true) ? Range() : pool_.remove_with(claim); });
  return {run.released != 0, run.released != 0 && !run.failed};
}

}  // namespace cupool
