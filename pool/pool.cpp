#include "pool/pool.h"

#include "pool/checker.h"

namespace cupool {
namespace {

void raise_to(std::uint64_t& peak, std::uint64_t value) { peak = std::max(peak, value); }

BlockInfo info_of(const Arena& arena, BlockId id) {
  const Block& block = arena.blocks()[id];
  return {block.address, block.requested, block.size, arena.segment(block.segment).range,
          block.serial,  block.flags};
}

}  // namespace

Pool::Pool(PoolConfig config, Backend& backend, Budget& budget)
    : policy_(config.segment_size, config.carve, std::min(budget.capacity(), budget.limit())),
      config_(config),
      backend_(backend),
      budget_(budget),
      sibling_(budget.pools_.load()) {
  state_.out_of_memory.reserve(OutOfMemoryEvent::kMostKept);
  while (!budget.pools_.compare_exchange_weak(sibling_, this)) {
  }
}

Allocation Pool::allocate(const Request& request) {
  const std::optional<Allocation> hit =
      request.bytes <= budget_.capacity() ? take_cached(request, Reach::by_policy) : std::nullopt;
  return hit ? *hit : allocate_on_miss(request);
}

[[gnu::flatten]] std::optional<Allocation> Pool::take_cached(const Request& request, Reach reach) {
  const Bytes size = block_size_for(request.bytes);
  const Locked locked(lock_);
  if (!config_.carve && size < kPage) return std::nullopt;
  Arena& arena = state_.arena;
  arena.blocks().reserve();
  if (request.site != 0) state_.sites.make_room(request.site);
  const FitRules rules = policy_.rules_for(size, arena.totals(), reach);
  const bool on_stream = request.lane != kContextLane;
  Allocation reused;
  if (on_stream && take_pending(request, rules, true, reused)) return reused;
  const BlockId run = arena.best_fit(size, rules);
  if (run != kNone) return hand_out(arena.carve(run, size), request, true);
  if (on_stream && take_pending(request, rules, false, reused)) return reused;
  return std::nullopt;
}

[[gnu::noinline]] bool Pool::take_pending(const Request& request, FitRules rules, bool own,
                                          Allocation& allocation) {
  const auto take = own ? &Occupancy::take_own : &Occupancy::take_from_followed;
  if (!config_.carve) rules = {};
  const auto reuse =
      (state_.occupancy.*take)(state_.arena, request.lane, block_size_for(request.bytes), rules);
  if (reuse.block == kNone) return false;
  ++(own ? state_.counters.local_reuses : state_.counters.cross_stream_reuses);
  allocation = hand_out(reuse.block, request, true);
  allocation.freed_at = reuse.freed_at;
  return true;
}

Allocation Pool::hand_out(BlockId id, const Request& request, bool hit) {
  Counters& counters = state_.counters;
  const std::uint64_t serial = config_.first_serial + ++counters.allocations;
  state_.arena.make_live(id, request.bytes, serial, request.site);
  SizeCounts& by_size = counters.of_size(request.bytes);
  ++(hit ? counters.hits : counters.misses);
  ++(hit ? by_size.hits : by_size.misses);
  if (request.site != 0) state_.sites.add(request.site, request.bytes);
  const ArenaTotals& totals = state_.arena.totals();
  if (totals.allocated > counters.peak_allocated_bytes) {
    counters.peak_allocated_bytes = totals.allocated;
    state_.sites.note_peak();
  }
  raise_to(counters.peak_occupied_bytes, totals.occupied);
  state_.timeline.note(totals.allocated, totals.reserved);
  Block& block = state_.arena.blocks()[id];
  if (request.lane != kContextLane) block.flags = kStreamOrdered;
  operation_done();
  return {.address = block.address, .serial = serial, .freed_at = {}};
}

Claim Pool::begin_free(Address address) {
  const Locked locked(lock_);
  BlockTable& blocks = state_.arena.blocks();
  const BlockId id = blocks.unindex(address);
  if (id == kNone) return {};
  Block& block = blocks[id];
  block.state = BlockState::freeing;
  ++frees_under_way_;
  // The neighbours load while the caller waits for the GPU.
  __builtin_prefetch(&blocks[block.below], 1);
  __builtin_prefetch(&blocks[block.above], 1);
  return {id, generation_, block.serial, block.flags,
          state_.arena.segment(block.segment).kind == SegmentKind::direct};
}

void Pool::cancel_free(const Claim& claim) {
  const Locked locked(lock_);
  if (claim.generation != generation_) return;
  --frees_under_way_;
  state_.arena.blocks()[claim.block].state = BlockState::live;
  state_.arena.blocks().index(claim.block);
}

void Pool::count_free(const Block& block) {
  --frees_under_way_;
  ++state_.counters.frees;
  if (block.site != 0) state_.sites.remove(block.site, block.requested);
}

[[gnu::flatten]] bool Pool::finish_free(const Claim& claim, Nanoseconds waited) {
  const Locked locked(lock_);
  if (claim.generation != generation_) return false;
  Arena& arena = state_.arena;
  Counters& counters = state_.counters;
  const SegmentId segment = arena.blocks()[claim.block].segment;
  count_free(arena.blocks()[claim.block]);
  arena.end_life(claim.block);
  if ((claim.flags & kExported) != 0 && !claim.direct) {
    arena.retire(claim.block);
  } else {
    arena.recycle(claim.block);
  }
  if (claim.direct) {
    budget_.refund(arena.remove_segment(segment).size);
    ++counters.driver_frees;
    counters.driver_free_ns += waited;
  } else if (waited != 0) {
    ++counters.free_waits;
    counters.free_wait_ns += waited;
  }
  operation_done();
  return next_to_trim({}).first != kNone;
}

Deferral Pool::defer_free(const Claim& claim, Lane lane) {
  const Locked locked(lock_);
  if (claim.generation != generation_) return {};
  const Block freed = state_.arena.blocks()[claim.block];
  const Tick tick = state_.occupancy.add(state_.arena, claim.block, lane);
  count_free(freed);
  raise_to(state_.counters.peak_pending_bytes, state_.occupancy.pending_bytes());
  operation_done();
  return {tick, freed.size, state_.occupancy.pending_blocks()};
}

void Pool::count_bad_free(Address address) {
  const Locked locked(lock_);
  ++(state_.arena.block_at(address) != kNone ? state_.counters.interior_frees : state_.counters.double_frees);
}

void Pool::count(Counter counter) {
  const Locked locked(lock_);
  ++(state_.counters.*counter);
}

void Pool::pass(LanePoint point) {
  const Locked locked(lock_);
  state_.counters.global_reuses += state_.occupancy.pass(state_.arena, point);
  operation_done();
}

bool Pool::any_pending() const {
  const Locked locked(lock_);
  return state_.occupancy.pending_blocks() != 0;
}

bool Pool::any_pending_on_context_lane() const {
  const Locked locked(lock_);
  return state_.occupancy.context_queue().by_tick.head != kNone;
}

Tick Pool::now() const {
  const Locked locked(lock_);
  return state_.occupancy.now();
}

Mark Pool::mark(Lane lane) const {
  const Locked locked(lock_);
  return state_.occupancy.mark(lane);
}

void Pool::follow(Lane lane, const Mark& mark) {
  const Locked locked(lock_);
  state_.occupancy.follow(lane, mark);
}

std::optional<BlockInfo> Pool::describe(Address address) const {
  const Locked locked(lock_);
  const BlockId id = state_.arena.block_at(address);
  return id == kNone ? std::nullopt : std::optional(info_of(state_.arena, id));
}

std::optional<BlockInfo> Pool::set_flag(Address address, BlockFlag flag, bool on) {
  const Locked locked(lock_);
  const BlockId id = state_.arena.block_at(address);
  if (id == kNone) return std::nullopt;
  const BlockInfo before = info_of(state_.arena, id);
  state_.arena.blocks()[id].flags =
      static_cast<std::uint8_t>(on ? before.flags | flag : before.flags & ~flag);
  return before;
}

void Pool::operation_done() {
  const Bytes cached = state_.arena.totals().cached;
  if (budget_.cache_limit() != Budget::kUnlimited && cached != published_cached_) {
    budget_.cached_.fetch_add(cached - published_cached_, std::memory_order_relaxed);
    published_cached_ = cached;
  }
  if (config_.on_violation != nullptr) check_now();
}

[[gnu::cold, gnu::noinline]] void Pool::check_now() {
  try {
    const std::vector<std::string> violations = find_violations(state_);
    if (!violations.empty()) config_.on_violation(violations);
  } catch (const std::bad_alloc&) {
    return;  // The operation itself is complete, and the next check sees the same state.
  }
}

void Pool::advance_time(Nanoseconds now) {
  const Locked locked(lock_);
  now_ = std::max(now_, now);
  state_.arena.set_time(now_);
  state_.timeline.advance(now_, state_.arena.totals().allocated, state_.arena.totals().reserved);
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
  return copy;
}

ArenaTotals Pool::totals() const {
  const Locked locked(lock_);
  return state_.arena.totals();
}

Counters Pool::counters() const {
  const Locked locked(lock_);
  return state_.counters;
}

}  // namespace cupool
