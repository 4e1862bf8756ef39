// The part of Pool that is off the path of a hit: segments coming and going, time and statistics.
#include <utility>

#include "pool/cache/pool.h"

namespace cupool {

bool Pool::is_better_direct(const Request& request, Bytes size) const {
  if (!config_.isolates || size < kCostlyToClear) return false;
  // The driver's free always waits, and no limit could follow its free on a stream.
  if (!config_.frees_wait || request.lane != kContextLane || budget_.limit() != kUnlimited) return false;
  return size > budget_.largest_cached() || (!budget_.has_cache_limit() && !recent_sizes_.has(size));
}

Growth Pool::plan_growth(const Request& request, bool exact) {
  const Locked locked(lock_);
  const Bytes bytes = request.bytes;
  const ArenaTotals& totals = state_.arena.totals();
  const Bytes size = state_.arena.size_for(bytes);
  Growth growth{{size, placement_.new_segment_size(size, totals)}, SegmentKind::pooled, generation_};
  growth.risk = size < kPage ? kPage : growth.segment - size;
  if (exact || growth.segment == size || growth.risk > risk_left().for_block(size) ||
      (size >= kPage && growth.segment > budget_.largest_cached())) {
    // The driver packs small blocks itself.
    if (size < kPage || is_better_direct(request, size)) growth.kind = SegmentKind::direct;
    growth.segment = growth.kind == SegmentKind::direct ? bytes : size;
    growth.risk = 0;
    if (growth.kind == SegmentKind::direct)
      growth.reason = size < kPage ? Reason::no_room_to_cache : Reason::new_large_size;
  }
  if (size > std::max(budget_.largest_cached(), kPage)) growth.reason = Reason::too_large_to_cache;
  growth.over_bound = excess_footprint(totals, state_.statistics.counters.peak_occupied_bytes,
                                       config_.segment_size, config_.isolates, growth) != 0;
  return growth;
}

std::optional<Allocation> Pool::add_segment(Address base, const Growth& growth, const Request& request) {
  const Locked locked(lock_);
  if (growth.generation != generation_) return std::nullopt;
  Arena& arena = state_.arena;
  if (request.site != 0) state_.statistics.sites.make_room(request.site);
  const BlockId run = arena.add_segment({base, growth.segment}, growth.kind);
  const SegmentId segment = arena.blocks()[run].segment;
  published_.at_risk += growth.risk;
  state_.statistics.note_peaks(arena.totals());
  if (request.bytes == 0) {
    operation_done();
    return Allocation();
  }
  if (growth.block >= kCostlyToClear) recent_sizes_.note(growth.block);
  const BlockId block = arena.carve(run, growth.block);
  budget_.note_overdraft(beyond(arena.segment(segment).at_risk, growth.risk));
  Allocation allocation = hand_out(block, request, false);
  if (growth.block > std::max(budget_.largest_cached(), kPage)) arena.seal(segment);
  if (budget_.excess() == 0) budget_.note_peak_slack();
  allocation.direct = growth.kind == SegmentKind::direct;
  allocation.missed_because = growth.reason;
  return allocation;
}

Bytes Pool::excess(NewSegment coming) const {
  return std::max(budget_.excess({.at_risk = coming.risk}),
                  excess_footprint(state_.arena.totals(), state_.statistics.counters.peak_occupied_bytes,
                                   config_.segment_size, config_.isolates, coming));
}

bool Pool::has_idle_segment() const {
  const SegmentId oldest = state_.arena.empty(SegmentKind::pooled).head;
  return oldest != kNone &&
         state_.arena.segment(oldest).empty_since < idle_before(now_, config_.idle_release, crowded_);
}

bool Pool::any_surplus(NewSegment coming) const {
  return state_.arena.totals().cached != 0 && (state_.arena.empty(SegmentKind::condemned).head != kNone ||
                                               excess(coming) != 0 || has_idle_segment());
}

bool Pool::has_surplus(NewSegment coming) const {
  const Locked locked(lock_);
  return any_surplus(coming);
}

bool Pool::has_condemned_segment() const {
  const Locked locked(lock_);
  return state_.arena.empty(SegmentKind::condemned).head != kNone;
}

Range Pool::remove(SegmentId id) {
  if (id == kNone) return {};
  const Range range = state_.arena.remove_segment(id);
  operation_done();
  return range;
}

Range Pool::remove_surplus(NewSegment coming) {
  const Locked locked(lock_);
  const Arena& arena = state_.arena;
  if (const SegmentId id = arena.empty(SegmentKind::condemned).head; id != kNone) return remove(id);
  if (const Bytes bytes = excess(coming); bytes != 0) {
    const bool after_a_free = config_.isolates && coming.segment == 0 && budget_.excess() != 0;
    return remove(after_a_free ? segment_to_end_after_a_free(bytes, arena) : segment_to_end(bytes, arena));
  }
  if (!has_idle_segment()) return {};
  ++state_.statistics.counters.idle_releases;
  return remove(arena.empty(SegmentKind::pooled).head);
}

Range Pool::remove_towards(Bytes wanted, bool preallocated_too, Counter reason) {
  const Locked locked(lock_);
  const Arena& arena = state_.arena;
  SegmentId id = arena.empty(SegmentKind::condemned).head;
  if (id == kNone) id = segment_to_end(wanted, arena);
  if (id == kNone && preallocated_too) id = arena.empty(SegmentKind::preallocated).head;
  if (id != kNone && reason != nullptr) ++(state_.statistics.counters.*reason);
  return remove(id);
}

bool Pool::leaves_surplus(const Claim& claim) const {
  if (claim.generation != generation_ || claim.lease != nullptr) return false;
  const Block& block = state_.arena.blocks()[claim.block];
  const Segment& segment = state_.arena.segment(block.segment);
  if (claim.direct) return true;
  if (segment.busy_bytes != block.size + segment.retired_bytes) return false;
  if (segment.sealed || segment.retired_bytes != 0 || (block.flags & kExported) != 0) return true;
  return segment.kind == SegmentKind::pooled && (segment.range.size > budget_.largest_cached() ||
                                                 budget_.excess({.cached = claim.adds_to_cache}) != 0);
}

bool Pool::goes_with_its_segment(const Claim& claim) const {
  const Locked locked(lock_);
  return leaves_surplus(claim);
}

Range Pool::remove_with(const Claim& claim) {
  const Locked locked(lock_);
  if (!leaves_surplus(claim)) return {};
  const Block& block = state_.arena.blocks()[claim.block];
  const SegmentId segment = block.segment;
  end_life(block);
  state_.arena.recycle(claim.block);
  return remove(segment);
}

// Preallocated memory is exempt from the allowance, also while it waits to go back.
void Pool::seal(SegmentId id) {
  const Bytes before = state_.arena.totals().preallocated;
  state_.arena.seal(id);
  budget_.note_overdraft(before - state_.arena.totals().preallocated);
}

void Pool::seal_segments() {
  const Locked locked(lock_);
  end_all_leases();
  for (SegmentId id = 0; id < state_.arena.segment_capacity(); ++id) seal(id);
  operation_done();
}

void Pool::seal_segment_at(Address address) {
  const Locked locked(lock_);
  end_all_leases();
  for (SegmentId id = 0; id < state_.arena.segment_capacity(); ++id) {
    const Range range = state_.arena.segment(id).range;
    if (address - range.base < range.size) seal(id);
  }
  operation_done();
}

Arena Pool::forget() {
  Arena dead(config_.clears, config_.rounds_to_pages);
  const Locked locked(lock_);
  end_all_leases();
  std::swap(dead, state_.arena);
  state_.arena.dirty().continue_after(dead.dirty());
  state_.arena.set_time(now_);
  state_.occupancy.clear();
  state_.freeing_bytes = 0;
  ++generation_;
  state_.statistics.sites.remove_all();
  ++state_.statistics.counters.resets;
  state_.statistics.counters.blocks_lost_to_reset += dead.totals().live_blocks;
  operation_done();
  return dead;
}

std::uint32_t Pool::generation() const {
  const Locked locked(lock_);
  return generation_;
}

void Pool::set_crowded(bool crowded) {
  const Locked locked(lock_);
  crowded_ = crowded;
}

void Pool::advance_time(Nanoseconds now) {
  const Locked locked(lock_);
  const ArenaTotals& totals = state_.arena.totals();
  end_all_leases();
  lock_.forget_collisions();
  frees_of_newest_ = 0;
  now_ = std::max(now_, now);
  state_.arena.set_time(now_);
  state_.statistics.timeline.advance(now_, totals.allocated, totals.reserved);
}

void Pool::count(Counter counter, std::uint64_t amount) {
  const Locked locked(lock_);
  state_.statistics.counters.*counter += amount;
}

void Pool::count_bad_free(Address address) {
  // A block that starts here has been allocated since the free was refused.
  const std::optional<BlockInfo> block = describe(address);
  count(block && block->address != address ? &Counters::interior_frees : &Counters::double_frees);
}

void Pool::count_failure(const Request& request, Outcome outcome, Bytes obtainable) {
  const ArenaTotals totals = sums().totals;
  const Locked locked(lock_);
  state_.statistics.count_failure({now_, request.bytes, totals.allocated, totals.reserved, totals.stranded(),
                                   obtainable, totals.live_blocks, outcome == Outcome::over_limit});
}

PoolSums Pool::sums() const {
  const Locked locked(lock_);
  PoolSums sums{state_.arena.totals(), state_.statistics.counters};
  if (leasing()) leases().add_to(state_.arena, sums.totals, sums.counters);
  return sums;
}

PoolState Pool::snapshot() const {
  // Page faults on fresh memory would take most of the time under the lock, so take them first.
  const auto capacity = [this] {
    const Locked locked(lock_);
    return state_.arena.blocks().capacity();
  };
  PoolState copy;
  copy.arena.blocks().make_room(capacity());
  const Locked locked(lock_);
  copy = state_;
  if (leasing()) leases().end_all_in(copy);
  return copy;
}

Pool::Frees Pool::frees() const {
  const Locked locked(lock_);
  return {state_.freeing_bytes, state_.statistics.counters.frees};
}

std::vector<std::string> Pool::take_violations() {
  const Locked locked(lock_);
  return std::exchange(violations_, {});
}

bool Pool::responsive(std::chrono::milliseconds patience) const {
  return lock_.responsive(patience) && (leases_ == nullptr || leases().responsive(patience));
}

}  // namespace cupool
