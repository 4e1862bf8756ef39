#include "pool/allocator/allocator.h"

#include "pool/reclaim/shortage.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// Keeps a budget's sum from overflowing.
constexpr Bytes kBeyondAnyMemory = Bytes{1} << 56;
// Ordinary kernels finish a batch in this time, and beyond it a fence costs less than the wait.
constexpr auto kLongestLinger = 10ms;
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
  Budget& budget = pool_.budget();
  const Bytes more = std::min({source_.available(wanted), budget.headroom(), budget.capacity()});
  budget.set_room(budget.held() + more);
  return more;
}

Allocation Allocator::take_once_settled(Effort effort, const Request& request) {
  if (pool_.pending().bytes == 0) return {};
  cache_.waiter().settle(effort);
  return pool_.take(request, Reach::by_policy);
}

// Other threads can keep taking what comes free. Taking turns measured slower.
Allocation Allocator::take_once_oldest_frees_finish(const Request& request) {
  if (request.bytes > Occupancy::kBatchBytes || !pool_.pending().on_context_lane) return {};
  const Nanoseconds deadline = deadline_in(kLongestLinger);
  Allocation allocation;
  while (!allocation && monotonic_now() < deadline && cache_.waiter().await_oldest_frees(deadline)) {
    allocation = pool_.take(request, Reach::by_policy);
    if (!allocation) allocation = take_once_cleared(request, Otherwise::grow);
  }
  return allocation;
}

Allocation Allocator::take_once_cleared(const Request& request, Otherwise otherwise) {
  Allocation allocation;
  // Other threads may take what comes free, and leave more to clear.
  for (int races = 0; !allocation && races < kMostRaces; ++races) {
    if (cleaner_ == nullptr || !cleaner_->clear_for(request.bytes, otherwise)) break;
    allocation = pool_.take(request, Reach::by_policy);
  }
  return allocation;
}

Growth Allocator::plan_growth(const Request& request, bool exact) {
  // A block that is reused in stream order is cleared on that stream.
  const bool stays_dirty =
      request.bytes >= kPage && request.lane == kContextLane && cleaner_ != nullptr && cleaner_->is_paused();
  const Bytes size = block_size_for(request.bytes);
  if (unpoolable_ || stays_dirty) {
    const Reason reason = unpoolable_ ? Reason::unusable_memory : Reason::shared_card;
    return {{size, request.bytes}, SegmentKind::direct, pool_.generation(), false, reason};
  }
  if (request.prefers_new_page && size < kPage && !exact && pool_.config().carve)
    return {{size, kPage}, SegmentKind::pooled, pool_.generation()};
  return pool_.plan_growth(request, exact);
}

Allocation Allocator::allocate_on_miss(const Request& request) {
  if (request.bytes > pool_.budget().capacity()) {
    // No eviction could help, and the driver knows best what to say.
    const Bytes size = std::min(request.bytes, kBeyondAnyMemory);
    const Allocation allocation = grow(request, growth_outside_policy(pool_, size, SegmentKind::direct));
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
  const bool must_make_room = growth.over_bound || !cache_.has_allowance_for({.at_risk = growth.risk});
  if (must_make_room || growth.segment > more || growth.kind == SegmentKind::direct) {
    if (const auto hit = take_once_cleared(request, Otherwise::pass_the_bound)) return hit;
  }
  if (must_make_room) cache_.trim(Urgency::quietly, growth);
  // A refusal costs the driver as much as an allocation, so room is made first.
  if (growth.segment > more && growth.segment <= pool_.budget().limit())
    cache_.broker().give_back({.bytes = growth.segment - more, .is_shortage = true});
  if (!pool_.budget().take_risk(growth.risk)) growth = plan_growth(request, true);

  const std::uint64_t returns_before = Broker::returns_so_far();
  Allocation allocation = grow(request, growth);
  if (lacks_memory(allocation) && growth.segment > growth.block)
    allocation = grow(request, plan_growth(request, true));
  return lacks_memory(allocation) ? run_out(request, allocation, returns_before) : allocation;
}

Address Allocator::allocate_if_there_is_room(const Request& request, bool may_grow) {
  if (cache_.broker().has_a_shortage() || unpoolable_) return 0;
  if (const auto hit = pool_.take(request); hit || !may_grow) return hit.address;
  const Bytes size = round_up(request.bytes, kPage);
  cache_.broker().claim(size);
  if (cache_.broker().allowance().excess(size) == 0)
    grow({}, growth_outside_policy(pool_, size, SegmentKind::pooled));
  return pool_.take(request).address;
}

// An allocation that has run out, as the broker sees it.
class Allocator::Refused final : public Refusal {
 public:
  Refused(Allocator& allocator, const Request& request, Bytes segment, Outcome outcome)
      : allocator_(allocator),
        request_(request),
        segment_(segment),
        by_limit_(outcome == Outcome::over_limit),
        room_(allocator.obtainable(kUnlimited)) {}

  Bytes lacking() override {
    if (segment_ > allocator_.pool_.budget().limit()) return 0;
    return room_ < segment_ ? segment_ - room_ : segment_;
  }
  bool make_do(Resort resort) override {
    Pool& pool = allocator_.pool_;
    served = pool.take(request_, Reach::by_policy);
    if (!served && resort == Resort::cleared_block)
      served = allocator_.take_once_cleared(request_, Otherwise::fail);
    for (const Reach reach : {Reach::any_hole, Reach::anything}) {
      if (!served && resort == Resort::any_place) served = pool.take(request_, reach);
    }
    // The limit may have been reached by another thread's request, which the driver then refused.
    return served || (by_limit_ && segment_ <= pool.budget().headroom());
  }
  [[nodiscard]] bool neighbours_could_help() const override { return !by_limit_; }
  bool sees_more_room() override {
    const Bytes room = allocator_.obtainable(kUnlimited);
    return room >= segment_ || room > room_;
  }

  Allocation served;

 private:
  Allocator& allocator_;
  const Request& request_;
  const Bytes segment_;
  const bool by_limit_;
  const Bytes room_;
};

Allocation Allocator::run_out(const Request& request, Allocation refusal, std::uint64_t returns_before) {
  Shortage shortage(cache_.broker(), returns_before, kMostRaces);
  for (; lacks_memory(refusal); refusal = grow(request, plan_growth(request, true))) {
    Refused call(*this, request, plan_growth(request, true).segment, refusal.outcome);
    if (!shortage.relieve(call)) {
      count_failure(request, refusal.outcome);
      break;
    }
    if (call.served) return call.served;
  }
  return refusal;
}

// The caller has taken the growth's risk from the budget. With no bytes requested, only adds the segment.
Allocation Allocator::grow(const Request& request, const Growth& growth) {
  Budget& budget = pool_.budget();
  const auto refuse = [&](Outcome outcome, int error = 0) {
    budget.return_risk(growth.risk);
    return failure(outcome, error);
  };
  if (growth.segment > budget.headroom()) return refuse(Outcome::over_limit);
  PoolCache::Transit transit(cache_);
  if (!budget.hold(growth.segment)) return refuse(Outcome::over_limit);
  const Nanoseconds start = monotonic_now();
  Acquired acquired;
  try {
    acquired = source_.acquire(growth.segment, growth.kind);
  } catch (const std::bad_alloc&) {
    budget.refund(growth.segment);
    budget.return_risk(growth.risk);
    throw;
  }
  pool_.count(&Counters::driver_allocation_ns, monotonic_now() - start);
  pool_.count(&Counters::driver_allocations);
  if (acquired.outcome != Outcome::ok) {
    budget.refund(growth.segment);
    return refuse(acquired.outcome, acquired.error);
  }

  const Range range{acquired.base, growth.segment};
  Growth actual = growth;
  const auto abandon = [&](bool context_died) {
    if (context_died || !cache_.release(range)) {
      source_.forget(range);
      budget.refund(range.size);
    }
    budget.return_risk(actual.risk);
    return failure(Outcome::out_of_memory);
  };
  // The pool's geometry needs aligned pages. A segment without them goes back unused, as soon as that is
  // safe.
  const bool unfit = growth.kind != SegmentKind::direct && (range.base % kPage != 0 || !acquired.poolable);

  if (unfit) {
    unpoolable_ = true;
    budget.return_risk(std::exchange(actual.risk, 0));
    actual.kind = SegmentKind::condemned;
  }
  try {
    const std::optional<Allocation> allocation =
        pool_.add_segment(range.base, actual, unfit ? Request() : request);
    if (!allocation) return abandon(true);
    transit.arrived();
    if (!unfit) return *allocation;
  } catch (const std::bad_alloc&) {
    abandon(false);
    throw;
  }
  cache_.trim(Urgency::quietly);
  return request.bytes != 0 ? grow(request, plan_growth(request, true)) : failure(Outcome::out_of_memory);
}

std::uint64_t Allocator::adopt(Address address, const Request& request, Nanoseconds driver_time) {
  const Growth growth = growth_outside_policy(pool_, block_size_for(request.bytes), SegmentKind::direct);
  const std::optional<Allocation> allocation = pool_.add_segment(address, growth, request);
  if (!allocation) return 0;
  pool_.budget().hold_regardless(growth.segment);
  pool_.count(&Counters::driver_allocations);
  pool_.count(&Counters::driver_allocation_ns, driver_time);
  return allocation->serial;
}

void Allocator::count_failure(const Request& request, Outcome outcome) {
  pool_.count_failure(request, outcome, obtainable(kUnlimited));
}

Bytes Allocator::preallocate(std::span<const BlockBatch> batches) {
  Bytes skipped = 0;
  for (const BlockBatch& batch : batches) {
    const BlockBatch segments = segments_for(batch);
    const bool one_block_each = batch.counted && batch.bytes > kLargestSmall;
    const Bytes piece = one_block_each ? segments.bytes : kMaxCarvedSegment;
    Bytes left = segments.count * segments.bytes;
    // Without carving, only a segment of a block's own size is of use.
    while (left != 0 && (pool_.config().carve || one_block_each)) {
      const Growth growth = growth_outside_policy(pool_, std::min(left, piece), SegmentKind::preallocated);
      if (grow({}, growth).outcome != Outcome::ok) break;
      left -= growth.segment;
    }
    skipped += left;
  }
  return skipped;
}

void Allocator::free(const Claim& claim) {
  if (claim.direct) {
    if (const Range range = pool_.remove_with(claim); range.size != 0 && !cache_.release(range))
      pool_.budget().refund(range.size);
  } else if (pool_.finish_free(claim, 0)) {
    cache_.trim(Urgency::quietly);
  }
}

void Allocator::forget() {
  const Arena dead = pool_.forget();
  for (SegmentId id = 0; id < dead.segment_capacity(); ++id) {
    if (dead.segment(id).kind != SegmentKind::spare) source_.forget(dead.segment(id).range);
  }
  pool_.budget().refund(dead.totals().reserved);
}

}  // namespace cupool
