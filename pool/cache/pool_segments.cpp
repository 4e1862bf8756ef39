// The part of Pool that is off the path of a hit: segments coming and going, time and statistics.
#include <utility>

#include "pool/cache/pool.h"

namespace cupool {
namespace {

// One fork retires a few segments, and should not end the sharing of the next ones.
constexpr Bytes kMostRetiredSegments = 2;

// A small block takes only a page.
Bytes largest_ghost_for(Bytes size, Bytes segment_size) {
  return size < kPage ? kPage : std::max(segment_size, size * Placement::kLoosestFit);
}

}  // namespace

void Pool::adapt_policy() {
  const bool misses_dear = !config_.frees_wait || misses_.frequent();
  retention_.set_misses_dear(misses_dear);
  Fit fit = misses_dear ? Fit::loose : Fit::frugal;
  if (misses_.growing()) fit = Fit::tight;
  // Only device blocks are exported again and again, and keep stranding segments.
  const bool holds_exports = !config_.release_waits && state_.arena.totals().retired != 0;
  if (largest_export_.value() != 0 || holds_exports) fit = Fit::unshared;
  placement_.set_fit(fit);
}

// Gives the least that such a ghost was made for, and its largest size.
std::pair<Bytes, Bytes> Pool::ghosts_that_would_serve(Bytes bytes) const {
  const Bytes size = block_size_for(bytes);
  if (placement_.isolates(size)) return {size - kPage + 1, size};
  return {bytes, largest_ghost_for(size, config_.segment_size)};
}

bool Pool::has_outgrown_a_segment(Bytes size) const {
  const Bytes nearly = Placement::nearly(size);
  if (config_.release_waits || nearly == 0 || placement_.isolates(size)) return false;
  const FitRules only_empty{.largest_empty = size, .most_risk = size};
  if (state_.arena.best_fit(nearly, only_empty) != kNone) return true;
  // A ghost of the request's own size, or larger, shows that it has not grown.
  const Bytes a_page_less = size - kPage;
  return ghosts_.any_between(nearly - kPage + 1, a_page_less) &&
         !ghosts_.any_between(a_page_less + 1, largest_ghost_for(size, 0));
}

Growth Pool::plan_growth(Bytes bytes, bool exact) {
  const Bytes size = block_size_for(bytes);
  const Locked locked(lock_);
  settle_risk();
  const bool outgrew = has_outgrown_a_segment(size);
  const auto [least, most] = ghosts_that_would_serve(bytes);
  const bool earned = outgrew || ghosts_.any_between(least, most);
  Growth growth{{size, placement_.new_segment_size(size, outgrew)},
                earned ? SegmentKind::earned : SegmentKind::on_trial,
                generation_};
  growth.outgrew_a_segment = outgrew;
  growth.risk = size < kPage ? kPage : growth.segment - size;
  // Each fork retires what is free in the pinned segments. Blocks that share no segment leave it nothing to
  // retire.
  const bool retires_too_much =
      config_.release_waits && state_.arena.totals().retired > kMostRetiredSegments * config_.segment_size;
  if (exact || retires_too_much || !placement_.carves(size) ||
      growth.risk > risk_allowance().for_block(size)) {
    // The driver packs small blocks itself.
    if (size < kPage) growth.kind = SegmentKind::direct;
    growth.segment = size < kPage ? bytes : size;
    growth.risk = 0;
  }
  growth.over_bound = retention_.exceeds_bound(state_.arena.totals(), growth);
  return growth;
}

std::optional<Allocation> Pool::add_segment(Address base, const Growth& growth, const Request& request) {
  const Locked locked(lock_);
  if (growth.generation != generation_) return std::nullopt;
  Arena& arena = state_.arena;
  if (request.site != 0) state_.statistics.sites.make_room(request.site);
  const Bytes made_for = growth.segment == growth.block ? request.bytes : growth.segment;
  const BlockId run = arena.add_segment({base, growth.segment}, growth.kind, made_for);
  published_risk_ += growth.risk;
  state_.statistics.note_peaks(arena.totals());
  if (request.bytes == 0) return Allocation();

  if (growth.kind == SegmentKind::earned) {
    const auto [least, most] = ghosts_that_would_serve(request.bytes);
    ghosts_.take_between(least, most);
  }
  if (growth.over_bound) misses_.note_miss(state_.statistics.counters.allocations, growth.outgrew_a_segment);
  adapt_policy();
  Allocation allocation = hand_out(arena.carve(run, growth.block), request, false);
  allocation.direct = growth.kind == SegmentKind::direct;
  return allocation;
}

bool Pool::has_surplus(Coming coming) const {
  const Locked locked(lock_);
  return static_cast<bool>(retention_.surplus_in(state_.arena, coming));
}

std::optional<Nanoseconds> Pool::empty_since(bool preallocated_too) const {
  const Locked locked(lock_);
  const Arena& arena = state_.arena;
  if (const SegmentId oldest = arena.oldest_cached(); oldest != kNone)
    return arena.segment(oldest).empty_since;
  if (preallocated_too && arena.totals().unused_preallocated != 0) return ~Nanoseconds{0};
  return std::nullopt;
}

Range Pool::remove(SegmentId id, bool leaves_ghost) {
  if (leaves_ghost) ghosts_.add(state_.arena.segment(id), now_);
  const Range range = state_.arena.remove_segment(id);
  operation_done();
  return range;
}

Range Pool::remove_surplus(Coming coming) {
  const Locked locked(lock_);
  const Surplus surplus = retention_.surplus_in(state_.arena, coming);
  if (!surplus) return {};
  if (surplus.cause == Surplus::Cause::idle) ++state_.statistics.counters.idle_releases;
  return remove(surplus.segment,
                surplus.cause == Surplus::Cause::not_earned || surplus.cause == Surplus::Cause::over_bound);
}

Range Pool::remove_oldest(bool preallocated_too, Counter reason) {
  const Locked locked(lock_);
  SegmentId id = state_.arena.oldest_cached();
  if (id == kNone && preallocated_too) id = state_.arena.empty(SegmentKind::preallocated).head;
  if (id == kNone) return {};
  if (reason != nullptr) ++(state_.statistics.counters.*reason);
  return remove(id, false);
}

Range Pool::remove_with(const Claim& claim) {
  const Locked locked(lock_);
  if (claim.generation != generation_ || claim.lease != nullptr) return {};
  const Block& block = state_.arena.blocks()[claim.block];
  if (!claim.direct && !leaves_surplus(block)) return {};
  const SegmentId segment = block.segment;
  end_life(block);
  state_.arena.recycle(claim.block);
  return remove(segment, state_.arena.segment(segment).kind == SegmentKind::on_trial);
}

void Pool::seal_segments() {
  const Locked locked(lock_);
  end_all_leases();
  for (SegmentId id = 0; id < state_.arena.segment_capacity(); ++id) state_.arena.seal(id);
  operation_done();
}

void Pool::seal_segment_at(Address address) {
  const Locked locked(lock_);
  end_all_leases();
  for (SegmentId id = 0; id < state_.arena.segment_capacity(); ++id) {
    const Range range = state_.arena.segment(id).range;
    if (address - range.base < range.size) state_.arena.seal(id);
  }
  operation_done();
}

Arena Pool::forget() {
  Arena dead(config_.clears);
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
  settle_risk();
  operation_done();
  return dead;
}

std::uint32_t Pool::generation() const {
  const Locked locked(lock_);
  return generation_;
}

void Pool::forget_demand() {
  const Locked locked(lock_);
  ghosts_.clear();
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
  retention_.advance(now_, totals.occupied);
  ghosts_.keep_since(retention_.idle_before());
  largest_export_.advance(now_, 0);
  misses_.advance(now_, state_.statistics.counters.allocations);
  adapt_policy();
  if (published_risk_ != totals.at_risk) settle_risk();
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

bool Pool::responsive() const { return lock_.responsive() && (leases_ == nullptr || leases().responsive()); }

}  // namespace cupool
