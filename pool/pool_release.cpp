// How memory leaves a pool.
#include <utility>

#include "pool/pool.h"

namespace cupool {

bool Pool::exceeds_bound(Growth coming) const {
  const ArenaTotals& totals = state_.arena.totals();
  const Bytes peak = std::max(state_.counters.peak_occupied_bytes, totals.occupied + coming.block);
  return totals.reserved + coming.segment > policy_.footprint_bound(totals, peak);
}

std::pair<SegmentId, Counter> Pool::next_to_trim(Growth coming) const {
  const Arena& arena = state_.arena;
  const SegmentId id = arena.oldest_cached();
  if (id == kNone) return {};
  const Segment& oldest = arena.segment(id);
  if (oldest.condemned || exceeds_bound(coming) ||
      budget_.cached_.load(std::memory_order_relaxed) > budget_.cache_limit()) {
    return {id, nullptr};
  }
  const bool idle = config_.idle_release && now_ - oldest.empty_since > in_nanoseconds(*config_.idle_release);
  return {idle ? id : kNone, &Counters::idle_releases};
}

Bytes Pool::release_each(const Picker& pick) {
  Bytes released = 0;
  while (true) {
    std::optional<Budget::Transit> transit;
    Range range;
    {
      const Locked locked(lock_);
      const auto [id, reason] = pick();
      if (id == kNone) return released;
      transit.emplace(budget_);
      range = state_.arena.remove_segment(id);
      if (reason != nullptr) ++(state_.counters.*reason);
      operation_done();
    }
    const Nanoseconds start = monotonic_now();
    backend_.release(range);
    const Nanoseconds time = monotonic_now() - start;
    budget_.refund(range.size);
    transit->arrived();
    released += range.size;
    const Locked locked(lock_);
    ++state_.counters.driver_frees;
    state_.counters.driver_free_ns += time;
  }
}

void Pool::give_back_direct(const Claim& claim) {
  Range range;
  {
    const Locked locked(lock_);
    if (claim.generation != generation_) return;
    range = state_.arena.segment(state_.arena.blocks()[claim.block].segment).range;
  }
  const Nanoseconds start = monotonic_now();
  backend_.release(range);
  finish_free(claim, monotonic_now() - start);
}

void Pool::trim(Urgency urgency, Growth coming) {
  const auto pick = [this, coming]()
                        CUPOOL_LOCKING(no_thread_safety_analysis) { return next_to_trim(coming); };
  {
    const Locked locked(lock_);
    if (pick().first == kNone) return;
  }
  backend_.when_safe(urgency, [this, &pick] { release_each(std::cref(pick)); });
}

Bytes Pool::evict(Bytes wanted, Counter reason, Urgency urgency) {
  if (reclaimable() == 0) return 0;
  backend_.settle(urgency == Urgency::now ? Effort::wait : Effort::poll);
  Bytes picked = 0;
  const auto pick = [&]() CUPOOL_LOCKING(no_thread_safety_analysis) {
    const Arena& arena = state_.arena;
    SegmentId id = arena.oldest_cached() != kNone ? arena.oldest_cached() : arena.any_unused_preallocated();
    if (picked >= wanted) id = kNone;
    if (id != kNone) picked += arena.segment(id).range.size;
    return std::pair(id, reason);
  };
  backend_.when_safe(urgency, [this, &pick] { release_each(std::cref(pick)); });
  return picked;
}

Bytes Pool::reclaimable() {
  const Locked locked(lock_);
  end_leases();
  const ArenaTotals& totals = state_.arena.totals();
  return totals.releasable() + state_.occupancy.pending_bytes();
}

void Pool::forget() {
  Arena dead;
  {
    const Locked locked(lock_);
    end_leases();
    std::swap(dead, state_.arena);
    state_.arena.set_time(now_);
    state_.occupancy.clear();
    state_.sites.remove_all();
    ++generation_;
    frees_under_way_ = 0;
    ++state_.counters.resets;
    state_.counters.blocks_lost_to_reset += dead.totals().live_blocks;
    operation_done();
  }
  for (SegmentId id = 0; id < dead.segment_capacity(); ++id) {
    if (dead.segment(id).kind != SegmentKind::spare) backend_.forget(dead.segment(id).range);
  }
  budget_.refund(dead.totals().reserved);
}

}  // namespace cupool
