#include "pool/allocator/allocator.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// Keeps a budget's sum from overflowing.
constexpr Bytes kBeyondAnyMemory = Bytes{1} << 56;
// Ordinary kernels finish a batch in this time, and beyond it a fence costs less than the wait.
constexpr auto kLongestLinger = 10ms;
// From this size, clearing takes longer than the rest of an allocation.
constexpr Bytes kSlowToClear = 256 * kMiB;
// With this much of the memory left to the driver, a load of nothing but misses is as fast as it is bare.
constexpr Bytes kClearedPercent = 20;
// Other threads can take what comes free, again and again. This many losses mean that there is no room.
constexpr int kMostRaces = 200;

bool lacks_memory(const Allocation& allocation) {
  return allocation.outcome == Outcome::out_of_memory || allocation.outcome == Outcome::over_limit;
}

Allocation failure(Outcome outcome, int error = 0) {
  return {.outcome = outcome, .error = error, .freed_at = {}};
}

// The segments that hold a batch: how many, and how large.
BlockBatch segments_for(const BlockBatch& batch) {
  if (batch.bytes > kLargestSmall) return {batch.count, round_up(batch.bytes, kPage)};
  const Bytes per_page = kPage / block_size_for(batch.bytes);
  return {1, round_up(batch.count, per_page) / per_page * kPage};
}

Growth growth_outside_policy(Pool& pool, Bytes size, SegmentKind kind) {
  return {{size, size}, kind, pool.generation()};
}

}  // namespace

Bytes Allocator::obtainable(Bytes wanted) {
  Budget& budget = reclaimer_.budget();
  const Bytes more = std::min({member_.source.available(wanted), budget.headroom(), budget.capacity()});
  budget.set_room(budget.held() + more);
  return more;
}

Allocation Allocator::take_once_settled(Effort effort, const Request& request) {
  if (member_.pool.pending().bytes == 0) return {};
  member_.waiter.settle(effort);
  return member_.pool.take(request, Reach::by_policy);
}

// Other threads can keep taking what comes free. Taking turns measured slower.
Allocation Allocator::take_once_oldest_frees_finish(const Request& request) {
  if (request.bytes > Occupancy::kBatchBytes || !member_.pool.pending().on_context_lane) return {};
  const Nanoseconds deadline = deadline_in(kLongestLinger);
  Allocation allocation;
  while (!allocation && monotonic_now() < deadline && member_.waiter.await_oldest_frees(deadline)) {
    allocation = member_.pool.take(request, Reach::by_policy);
    if (!allocation) allocation = take_once_cleared(request, Otherwise::grow);
  }
  return allocation;
}

Allocation Allocator::take_once_cleared(const Request& request, Otherwise otherwise) {
  Allocation allocation;
  // Other threads may take what comes free, and leave more to clear.
  for (int races = 0; !allocation && races < kMostRaces; ++races) {
    if (member_.cleaner == nullptr || !member_.cleaner->clear_for(request.bytes, otherwise)) break;
    allocation = member_.pool.take(request, Reach::by_policy);
  }
  return allocation;
}

Growth Allocator::plan_growth(const Request& request, bool exact) {
  // A block that is reused in stream order is cleared on that stream.
  const bool stays_dirty = request.bytes >= kPage && request.lane == kContextLane &&
                           member_.cleaner != nullptr && member_.cleaner->is_paused();
  Pool& pool = member_.pool;
  const Bytes size = block_size_for(request.bytes);
  if (unpoolable() || stays_dirty) return {{size, request.bytes}, SegmentKind::direct, pool.generation()};
  if (request.prefers_new_page && size < kPage && !exact && pool.config().carve)
    return {{size, kPage}, SegmentKind::on_trial, pool.generation()};
  return pool.plan_growth(request.bytes, exact);
}

Allocation Allocator::allocate_on_miss(const Request& request) {
  Pool& pool = member_.pool;
  if (request.bytes > reclaimer_.budget().capacity()) {
    // No eviction could help, and the driver knows best what to say.
    const Bytes size = std::min(request.bytes, kBeyondAnyMemory);
    const Allocation allocation = grow(request, growth_outside_policy(pool, size, SegmentKind::direct));
    if (lacks_memory(allocation)) count_failure(request, allocation.outcome);
    return allocation;
  }
  if (const auto hit = take_once_settled(Effort::poll, request)) return hit;

  if (const auto hit = take_once_cleared(request, Otherwise::grow)) return hit;

  const Bytes more = obtainable(request.bytes);
  Growth growth = plan_growth(request, false);
  if (growth.segment > more && growth.block >= kPage) growth = plan_growth(request, true);
  if (growth.over_bound) {
    // Reordering makes every stream wait for the slowest, which is too much to pay for a part of a batch.
    if (const auto hit = take_once_oldest_frees_finish(request)) return hit;
    if (const auto hit = take_once_settled(Effort::reorder, request)) return hit;
  }
  if (growth.over_bound || growth.segment > more || growth.kind == SegmentKind::direct) {
    if (const auto hit = take_once_cleared(request, Otherwise::pass_the_bound)) return hit;
  }
  if (growth.over_bound) reclaimer_.trim(member_, Urgency::quietly, growth);
  make_way_for(growth.segment, more);
  if (!reclaimer_.budget().take_risk(growth.risk)) growth = plan_growth(request, true);
  const Reclaimer::Movement before = reclaimer_.movement();
  const Allocation allocation = grow(request, growth);
  if (!lacks_memory(allocation)) return allocation;
  const bool was_exact = growth.segment == growth.block;
  return recover(request, was_exact ? std::optional(allocation) : std::nullopt, before);
}

Address Allocator::allocate_if_there_is_room(const Request& request, bool may_grow) {
  if (reclaimer_.in_need() || unpoolable()) return 0;
  if (const auto hit = member_.pool.take(request); hit || !may_grow) return hit.address;
  // It is wanted again as soon as it has been freed, so it needs no trial.
  grow({}, growth_outside_policy(member_.pool, round_up(request.bytes, kPage), SegmentKind::earned));
  return member_.pool.take(request).address;
}

// A refusal costs the driver as much as an allocation, so room is made first. It also clears freed memory in
// the background, and an allocation that has to wait for that takes up to half as long again.
void Allocator::make_way_for(Bytes segment, Bytes more) {
  const Budget& budget = reclaimer_.budget();
  if (segment > budget.limit()) return;
  const Bytes wanted = segment + (segment >= kSlowToClear ? budget.room() / 100 * kClearedPercent : 0);
  if (wanted <= more) return;
  const Bytes in_source = member_.source.available(wanted);
  if (in_source < segment) member_.source.empty_other_caches(Urgency::quietly);
  const auto lacking = [](Bytes need, Bytes have) { return need - std::min(need, have); };
  reclaimer_.evict_cached(lacking(wanted, in_source));
  reclaimer_.evict(lacking(segment, obtainable(segment)), Urgency::quietly, &Counters::evictions);
}

// The ladder for running out. Each step costs more than the one before, and memory is stranded only when
// there is no other way. `refused` is the answer to an exact request that was made since `before`.
Allocation Allocator::recover(const Request& request, std::optional<Allocation> refused,
                              Reclaimer::Movement before) {
  Pool& pool = member_.pool;
  const Budget& budget = reclaimer_.budget();
  const Reclaimer::Need need(reclaimer_);
  NeighbourRounds neighbours;
  // Evicting more than there was means that other threads are refilling the caches, which is a race too.
  Bytes unevicted = budget.held();
  for (int races = 0;; refused.reset(), before = reclaimer_.movement()) {
    reclaimer_.settle(Effort::poll);
    if (const auto hit = pool.take(request, Reach::by_policy)) return hit;
    const Growth exact = plan_growth(request, true);
    const Allocation allocation = refused ? *refused : grow(request, exact);
    if (!lacks_memory(allocation)) return allocation;

    const Bytes more = obtainable(Budget::kUnlimited);
    const Bytes lacking = more < exact.segment ? exact.segment - more : exact.segment;
    const auto evict = [&](Urgency urgency) {
      if (exact.segment > budget.limit()) return false;
      const Bytes evicted = reclaimer_.evict(lacking, urgency, &Counters::evictions);
      const bool refilled = evicted > unevicted;
      unevicted -= std::min(unevicted, evicted);
      return evicted != 0 && (!refilled || ++races < kMostRaces);
    };
    if (evict(Urgency::quietly)) continue;
    reclaimer_.settle(Effort::wait);
    if (const auto hit = pool.take(request, Reach::by_policy)) return hit;
    if (const auto hit = take_once_cleared(request, Otherwise::fail)) return hit;
    if (evict(Urgency::now)) continue;
    if (allocation.outcome == Outcome::out_of_memory &&
        member_.source.empty_other_caches(Urgency::now) != 0 && ++races < kMostRaces)
      continue;
    for (const Reach reach : {Reach::any_hole, Reach::anything}) {
      if (const auto hit = pool.take(request, reach)) return hit;
    }

    const bool refunded = allocation.outcome == Outcome::over_limit && exact.segment <= budget.headroom();
    if ((refunded || reclaimer_.await_movement(before)) && ++races < kMostRaces) continue;
    if (allocation.outcome == Outcome::out_of_memory && neighbours_make_room(neighbours, exact.segment, more))
      continue;
    count_failure(request, allocation.outcome);
    return allocation;
  }
}

// A refusal takes the driver over a millisecond, so it is asked again only if its answer may have changed.
bool Allocator::neighbours_make_room(NeighbourRounds& rounds, Bytes wanted, Bytes room_before) {
  while (member_.source.ask_neighbours(rounds.next_deadline())) {
    const Bytes room = obtainable(Budget::kUnlimited);
    if (room >= wanted || room > room_before) return true;
  }
  return false;
}

// The caller has taken the growth's risk from the budget. With no bytes requested, only adds the segment.
Allocation Allocator::grow(const Request& request, const Growth& growth) {
  Budget& budget = reclaimer_.budget();
  const auto refuse = [&](Outcome outcome, int error = 0) {
    budget.change_risk(growth.risk, 0);
    return failure(outcome, error);
  };
  if (growth.segment > budget.headroom()) return refuse(Outcome::over_limit);
  Reclaimer::Transit transit(reclaimer_);
  if (!budget.charge(growth.segment)) return refuse(Outcome::over_limit);
  const Nanoseconds start = monotonic_now();
  const Acquired acquired = member_.source.acquire(growth.segment, growth.kind);
  member_.pool.count(&Counters::driver_allocation_ns, monotonic_now() - start);
  member_.pool.count(&Counters::driver_allocations);
  if (acquired.outcome != Outcome::ok) {
    budget.refund(growth.segment);
    return refuse(acquired.outcome, acquired.error);
  }

  const Range range{acquired.base, growth.segment};
  Growth actual = growth;
  const auto abandon = [&](bool context_died) {
    if (context_died || !reclaimer_.give_back(member_, range)) {
      member_.source.forget(range);
      budget.refund(range.size);
    }
    budget.change_risk(actual.risk, 0);
    return failure(Outcome::out_of_memory);
  };
  // The pool's geometry needs aligned pages. A segment without them goes back unused, as soon as that is
  // safe.
  const bool unfit = growth.kind != SegmentKind::direct && (range.base % kPage != 0 || !acquired.poolable);

  if (unfit) {
    unpoolable_ = true;
    budget.change_risk(std::exchange(actual.risk, 0), 0);
    actual.kind = SegmentKind::condemned;
  }
  try {
    const std::optional<Allocation> allocation =
        member_.pool.add_segment(range.base, actual, unfit ? Request() : request);
    if (!allocation) return abandon(true);
    transit.arrived();
    if (!unfit) return *allocation;
  } catch (const std::bad_alloc&) {
    abandon(false);
    throw;
  }
  reclaimer_.trim(member_, Urgency::quietly);
  return request.bytes != 0 ? grow(request, plan_growth(request, true)) : failure(Outcome::out_of_memory);
}

std::uint64_t Allocator::adopt(Address address, const Request& request, Nanoseconds driver_time) {
  Pool& pool = member_.pool;
  const Growth growth = growth_outside_policy(pool, block_size_for(request.bytes), SegmentKind::direct);
  const std::optional<Allocation> allocation = pool.add_segment(address, growth, request);
  if (!allocation) return 0;
  reclaimer_.budget().charge_regardless(growth.segment);
  pool.count(&Counters::driver_allocations);
  pool.count(&Counters::driver_allocation_ns, driver_time);
  return allocation->serial;
}

void Allocator::count_failure(const Request& request, Outcome outcome) {
  member_.pool.count_failure(request, outcome, obtainable(Budget::kUnlimited));
}

Bytes Allocator::preallocate(std::span<const BlockBatch> batches) {
  Bytes skipped = 0;
  for (const BlockBatch& batch : batches) {
    const BlockBatch segments = segments_for(batch);
    const bool one_block_each = batch.counted && batch.bytes > kLargestSmall;
    const Bytes piece = one_block_each ? segments.bytes : kMaxCarvedSegment;
    Bytes left = segments.count * segments.bytes;
    // Without carving, only a segment of a block's own size is of use.
    while (left != 0 && (member_.pool.config().carve || one_block_each)) {
      const Growth growth =
          growth_outside_policy(member_.pool, std::min(left, piece), SegmentKind::preallocated);
      if (grow({}, growth).outcome != Outcome::ok) break;
      left -= growth.segment;
    }
    skipped += left;
  }
  return skipped;
}

void Allocator::free(const Claim& claim) {
  if (claim.direct) {
    if (const Range range = member_.pool.remove_with(claim);
        range.size != 0 && !reclaimer_.give_back(member_, range))
      reclaimer_.budget().refund(range.size);
  } else if (member_.pool.finish_free(claim, 0)) {
    trim(Urgency::quietly);
  }
}

void Allocator::forget() {
  const Arena dead = member_.pool.forget();
  for (SegmentId id = 0; id < dead.segment_capacity(); ++id) {
    if (dead.segment(id).kind != SegmentKind::spare) member_.source.forget(dead.segment(id).range);
  }
  reclaimer_.budget().refund(dead.totals().reserved);
}

}  // namespace cupool
