// What a pool does when nothing cached fits.
#include "pool/clock.h"
#include "pool/pool.h"

namespace cupool {
namespace {

// Keeps a budget's sum from overflowing.
constexpr Bytes kBeyondAnyMemory = Bytes{1} << 56;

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

}  // namespace

Allocation Pool::take_after(Effort effort, const Request& request) {
  if (!any_pending()) return {};
  backend_.settle(effort);
  return take_cached(request, Reach::by_policy);
}

// Other threads can keep taking what comes free. Taking turns measured slower.
Allocation Pool::take_after_lingering(const Request& request) {
  if (!any_pending_on_context_lane()) return {};
  const Nanoseconds give_up = monotonic_now() + in_nanoseconds(std::chrono::milliseconds(10));
  Allocation allocation;
  while (!allocation && monotonic_now() < give_up && backend_.await_oldest_frees())
    allocation = take_cached(request, Reach::by_policy);
  return allocation;
}

Bytes Pool::obtainable() { return std::min({backend_.available(), budget_.headroom(), budget_.capacity()}); }

Pool::Plan Pool::plan_growth(Bytes bytes) const {
  const Bytes size = block_size_for(bytes);
  const Bytes nearly = Policy::nearly(size);
  const Locked locked(lock_);
  const bool creeping_up = nearly < size && state_.arena.best_fit(nearly, {0, size}) != kNone;
  const Growth growth{
      size, goes_direct(size) ? bytes : policy_.new_segment_size(size, state_.arena.totals(), creeping_up)};
  return {growth, exceeds_bound(growth), creeping_up};
}

Allocation Pool::allocate_on_miss(const Request& request) {
  if (request.bytes > budget_.capacity()) {
    // No eviction could help, and the driver knows best what to say.
    const Allocation allocation =
        grow(request, std::min(request.bytes, kBeyondAnyMemory), SegmentKind::direct);
    if (lacks_memory(allocation)) record_failure(request, allocation.outcome);
    return allocation;
  }
  if (const auto hit = take_after(Effort::poll, request)) return hit;
  if (plan_growth(request.bytes).over_bound) {
    // Reordering makes every stream wait for the slowest, which is too much to pay for a part of a batch.
    if (const auto hit = request.bytes <= kBatchBytes ? take_after_lingering(request) : Allocation())
      return hit;
    if (const auto hit = take_after(Effort::reorder, request)) return hit;
  }

  const Bytes more = obtainable();
  {
    const Locked locked(lock_);
    policy_.set_room(state_.arena.totals().reserved + more, state_.counters.peak_occupied_bytes);
  }
  const auto [growth, over_bound, creeping_up] = plan_growth(request.bytes);
  if (over_bound) {
    {
      const Locked locked(lock_);
      policy_.note_miss_at_bound(state_.counters, creeping_up);
    }
    trim(Urgency::if_soon_idle, growth);
  }
  const bool direct = goes_direct(growth.block);
  const SegmentKind kind = direct ? SegmentKind::direct : SegmentKind::cached;
  const Allocation allocation = grow(request, growth.segment, kind);
  if (!lacks_memory(allocation)) return allocation;
  return recover(request, direct ? request.bytes : round_up(growth.block, kPage), kind);
}

std::pair<bool, std::uint64_t> Pool::movement() const {
  const bool in_transit = budget_.in_transit_.load() != 0;
  const Locked locked(lock_);
  return {in_transit || frees_under_way_ != 0, budget_.arrivals_.load() + state_.counters.frees};
}

// The out-of-memory ladder: any hole, the exact size, pending blocks, other cached memory, then anything.
Allocation Pool::recover(const Request& request, Bytes size, SegmentKind kind) {
  constexpr int kMostRaces = 200;
  for (int races = 0;;) {
    const std::uint64_t moves = movement().second;
    if (const auto hit = take_cached(request, Reach::any_hole)) return hit;
    const Allocation allocation = grow(request, size, kind);
    if (!lacks_memory(allocation)) return allocation;
    if (const auto hit = take_after(Effort::wait, request)) return hit;
    const Bytes more = obtainable();
    const Bytes lacking = more < size ? size - more : size;
    if (size <= budget_.limit() && budget_.evict(lacking, &Counters::evictions) != 0) continue;
    if (const auto hit = take_cached(request, Reach::anything)) return hit;

    const Nanoseconds give_up = monotonic_now() + in_nanoseconds(std::chrono::seconds(5));
    for (Backoff backoff; movement() == std::pair(true, moves) && monotonic_now() < give_up;) backoff.wait();
    const bool refunded = allocation.outcome == Outcome::over_limit && size <= budget_.headroom();
    if ((movement().second == moves && !refunded) || ++races == kMostRaces) {
      record_failure(request, allocation.outcome);
      return allocation;
    }
  }
}

// With no bytes requested, only adds the segment.
Allocation Pool::grow(const Request& request, Bytes size, SegmentKind kind) {
  if (size > budget_.headroom()) return failure(Outcome::over_limit);
  Budget::Transit transit(budget_);
  if (!budget_.charge(size)) return failure(Outcome::over_limit);
  const std::uint32_t generation = [this] {
    const Locked locked(lock_);
    return generation_;
  }();
  const Nanoseconds start = monotonic_now();
  const Acquired acquired = backend_.acquire(size, kind);
  const Nanoseconds time = monotonic_now() - start;
  // The pool's geometry needs aligned pages. Memory without them serves one block.
  const bool aligned = acquired.base % kPage == 0;
  bool outlived_context = false;
  try {
    const Locked locked(lock_);
    ++state_.counters.driver_allocations;
    state_.counters.driver_allocation_ns += time;
    outlived_context = generation_ != generation;
    if (acquired.outcome == Outcome::ok && !outlived_context && (aligned || request.bytes != 0)) {
      if (request.site != 0) state_.sites.make_room(request.site);
      const BlockId run = install({acquired.base, size}, aligned ? kind : SegmentKind::direct);
      transit.arrived();
      if (request.bytes == 0) return {};
      return hand_out(state_.arena.carve(run, block_size_for(request.bytes)), request, false);
    }
  } catch (const std::bad_alloc&) {
    backend_.release({acquired.base, size});
    budget_.refund(size);
    throw;
  }
  if (acquired.outcome == Outcome::ok) {
    outlived_context ? backend_.forget({acquired.base, size}) : backend_.release({acquired.base, size});
  }
  budget_.refund(size);
  return failure(acquired.outcome == Outcome::ok ? Outcome::out_of_memory : acquired.outcome, acquired.error);
}

BlockId Pool::install(Range range, SegmentKind kind) {
  const BlockId run = state_.arena.add_segment(range, kind);
  const ArenaTotals& totals = state_.arena.totals();
  state_.counters.peak_reserved_bytes = std::max(state_.counters.peak_reserved_bytes, totals.reserved);
  state_.timeline.note(totals.allocated, totals.reserved);
  return run;
}

std::uint64_t Pool::adopt(Address address, const Request& request, Nanoseconds driver_time) {
  const Locked locked(lock_);
  if (request.site != 0) state_.sites.make_room(request.site);
  const Bytes size = block_size_for(request.bytes);
  const BlockId run = install({address, size}, SegmentKind::direct);
  budget_.held_ += size;
  ++state_.counters.driver_allocations;
  state_.counters.driver_allocation_ns += driver_time;
  return hand_out(state_.arena.carve(run, size), request, false).serial;
}

Bytes Pool::preallocate(const std::vector<BlockBatch>& batches) {
  Bytes skipped = 0;
  for (const BlockBatch& batch : batches) {
    const BlockBatch segments = segments_for(batch);
    const bool one_block_each = batch.counted && batch.bytes > kLargestSmall;
    const Bytes piece = one_block_each ? segments.bytes : kMaxCarvedSegment;
    Bytes left = segments.count * segments.bytes;
    // Without carving, only a segment of a block's own size is of use.
    while (left != 0 && (config_.carve || one_block_each)) {
      const Bytes size = std::min(left, piece);
      if (grow({}, size, SegmentKind::preallocated).outcome != Outcome::ok) break;
      left -= size;
    }
    skipped += left;
  }
  return skipped;
}

void Pool::record_failure(const Request& request, Outcome outcome) {
  const Bytes more = obtainable();
  const Locked locked(lock_);
  end_leases();
  ++state_.counters.failed_allocations;
  std::vector<OutOfMemoryEvent>& events = state_.out_of_memory;
  // The first failure usually explains the rest, so it stays.
  if (events.size() == OutOfMemoryEvent::kMostKept) events.erase(events.begin() + 1);
  const ArenaTotals& totals = state_.arena.totals();
  events.push_back({now_, request.bytes, totals.allocated, totals.reserved, totals.stranded(), more,
                    totals.live_blocks, outcome == Outcome::over_limit});
}

}  // namespace cupool
