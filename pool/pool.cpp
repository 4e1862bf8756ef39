#include "pool/pool.h"

#include "pool/checker.h"

namespace cupool {
namespace {

bool raise_to(std::uint64_t& peak, std::uint64_t value) {
  if (value <= peak) return false;
  peak = value;
  return true;
}

BlockInfo info_of(const Arena& arena, BlockId id) {
  const Block& block = arena.blocks()[id];
  return {block.address, block.requested, block.size, arena.segment(block.segment).range,
          block.serial,  block.flags};
}

}  // namespace

Pool::Pool(PoolConfig config, Backend& backend, Budget& budget)
    : policy_(config.segment_size, config.carve, config.often_idle,
              std::min(budget.capacity(), budget.limit())),
      last_serial_(config.first_serial),
      config_(config),
      backend_(backend),
      budget_(budget),
      sibling_(budget.pools_.load()) {
  state_.out_of_memory.reserve(OutOfMemoryEvent::kMostKept);
  while (!budget.pools_.compare_exchange_weak(sibling_, this)) {
  }
}

// Results are built in place: copying one that was just written stalls the processor.
Allocation Pool::allocate(const Request& request) {
  Lease* lease = own_active_lease();
  Allocation allocation =
      lease != nullptr ? take_leased(*lease, request) : take_cached(request, Reach::by_policy);
  if (!allocation && lease != nullptr) allocation = take_cached(request, Reach::by_policy);
  if (!allocation) allocation = allocate_on_miss(request);
  return allocation;
}

[[gnu::flatten]] Allocation Pool::take_cached(const Request& request, Reach reach) {
  const Bytes size = block_size_for(request.bytes);
  if (request.bytes > budget_.capacity() || goes_direct(size)) return {};
  const Locked locked(lock_);
  if (reach != Reach::by_policy) {
    end_leases();
  } else if (size <= Lease::kLargestBlock &&
             std::max(lock_.collisions(), frees_of_newest_) >= config_.lease_threshold) {
    if (const Allocation leased = take_new_lease(request)) return leased;
  }
  Arena& arena = state_.arena;
  arena.blocks().reserve();
  if (request.site != 0) state_.sites.make_room(request.site);
  const FitRules rules = policy_.rules_for(size, arena.totals(), reach);
  const bool on_stream = request.lane != kContextLane;
  if (on_stream) {
    if (const Allocation reused = take_pending(request, rules, true)) return reused;
  }
  const BlockId run = arena.best_fit(size, rules);
  if (run != kNone) return hand_out(arena.carve(run, size), request, true);
  return on_stream ? take_pending(request, rules, false) : Allocation();
}

[[gnu::noinline]] Allocation Pool::take_pending(const Request& request, FitRules rules, bool own) {
  const auto take = own ? &Occupancy::take_own : &Occupancy::take_from_followed;
  if (!config_.carve) rules = {};
  const auto reuse =
      (state_.occupancy.*take)(state_.arena, request.lane, block_size_for(request.bytes), rules);
  if (reuse.block == kNone) return {};
  ++(own ? state_.counters.local_reuses : state_.counters.cross_stream_reuses);
  Allocation allocation = hand_out(reuse.block, request, true);
  allocation.freed_at = reuse.freed_at;
  return allocation;
}

Allocation Pool::hand_out(BlockId id, const Request& request, bool hit) {
  Counters& counters = state_.counters;
  const std::uint64_t serial = ++last_serial_;
  ++counters.allocations;
  state_.arena.make_live(id, request.bytes, serial, request.site);
  SizeCounts& by_size = counters.of_size(request.bytes);
  ++(hit ? counters.hits : counters.misses);
  ++(hit ? by_size.hits : by_size.misses);
  if (request.site != 0) state_.sites.add(request.site, request.bytes);
  if (active_leases_ != 0) {
    note_peaks_with_leases();
  } else {
    note_peaks({});
  }
  Block& block = state_.arena.blocks()[id];
  if (request.lane != kContextLane) block.flags = kStreamOrdered;
  operation_done();
  return {.address = block.address, .serial = serial, .freed_at = {}};
}

void Pool::note_peaks(LeasedBytes::Sums leased) {
  const ArenaTotals& totals = state_.arena.totals();
  if (raise_to(state_.counters.peak_allocated_bytes, totals.allocated + leased.allocated))
    state_.sites.note_peak();
  state_.timeline.note(totals.allocated + leased.allocated, totals.reserved);
  raise_to(state_.counters.peak_occupied_bytes, totals.occupied + leased.occupied);
}

Claim Pool::begin_free(Address address) {
  if (Lease* lease = own_active_lease()) {
    if (const Claim claim = begin_leased_free(*lease, address)) return claim;
  }
  const Locked locked(lock_);
  BlockTable& blocks = state_.arena.blocks();
  BlockId id = blocks.unindex(address);
  if (id == kNone) {
    end_lease_at(address);
    if ((id = blocks.unindex(address)) == kNone) return {};
  }
  Block& block = blocks[id];
  if (block.state != BlockState::live) {
    blocks.index(id);
    return {};
  }
  block.state = BlockState::freeing;
  ++frees_under_way_;
  // The neighbours load while the caller waits for the GPU.
  __builtin_prefetch(&blocks[block.below], 1);
  __builtin_prefetch(&blocks[block.above], 1);
  return {id, generation_, block.serial, block.flags,
          state_.arena.segment(block.segment).kind == SegmentKind::direct};
}

BlockId Pool::block_of(const Claim& claim) {
  if (claim.generation != generation_) return kNone;
  return claim.lease == nullptr ? claim.block : take_from_lease(claim);
}

void Pool::cancel_free(const Claim& claim) {
  const Locked locked(lock_);
  const BlockId id = block_of(claim);
  if (id == kNone) return;
  --frees_under_way_;
  state_.arena.blocks()[id].state = BlockState::live;
  state_.arena.blocks().index(id);
}

void Pool::count_free(const Block& block) {
  --frees_under_way_;
  ++state_.counters.frees;
  frees_of_newest_ = block.serial == last_serial_ ? frees_of_newest_ + 1 : 0;
  state_.arena.end_life(block);
  if (block.site != 0) state_.sites.remove(block.site, block.requested);
}

[[gnu::flatten]] bool Pool::finish_free(const Claim& claim, Nanoseconds waited) {
  if (claim.lease != nullptr && finish_leased_free(claim, BlockState::free, waited)) return false;
  const Locked locked(lock_);
  const BlockId id = block_of(claim);
  if (id == kNone) return false;
  Arena& arena = state_.arena;
  Counters& counters = state_.counters;
  const SegmentId segment = arena.blocks()[id].segment;
  count_free(arena.blocks()[id]);
  if ((claim.flags & kExported) != 0 && !claim.direct) {
    arena.retire(id);
  } else {
    arena.recycle(id);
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
  if (claim.lease != nullptr && lane == kContextLane) {
    if (const auto deferral = finish_leased_free(claim, BlockState::pending, 0)) return *deferral;
  }
  const Locked locked(lock_);
  const BlockId id = block_of(claim);
  if (id == kNone) return {};
  const Block freed = state_.arena.blocks()[id];
  Tick tick = 0;
  try {
    tick = add_pending(id, lane, 1);
  } catch (const std::bad_alloc&) {
    // The claim stays open, and must find its block again.
    if (claim.lease != nullptr) state_.arena.blocks().index(id);
    throw;
  }
  count_free(freed);
  operation_done();
  return {tick, lane == kContextLane ? take_backlog() : Backlog::none};
}

Tick Pool::add_pending(BlockId id, Lane lane, std::uint32_t frees) {
  if (lane == kContextLane)
    batch_weight_ += std::max(state_.arena.blocks()[id].size, kBatchBytes / kFreesPerBatch * frees);
  const Tick tick = state_.occupancy.add(state_.arena, id, lane, frees);
  raise_to(state_.counters.peak_pending_bytes, state_.occupancy.pending_bytes());
  return tick;
}

Backlog Pool::take_backlog() {
  if (batch_weight_ < kBatchBytes) return Backlog::none;
  batch_weight_ = 0;
  return state_.occupancy.frees_on_context_lane() > kMostPendingFrees ? Backlog::too_long : Backlog::batch;
}

void Pool::count_bad_free(Address address) {
  const Locked locked(lock_);
  end_lease_at(address);
  const BlockId id = state_.arena.block_at(address);
  // A block that starts here has been allocated since the free was refused.
  const bool interior = id != kNone && state_.arena.blocks()[id].address != address;
  ++(interior ? state_.counters.interior_frees : state_.counters.double_frees);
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

std::optional<BlockInfo> Pool::describe(Address address) {
  const Locked locked(lock_);
  end_lease_at(address);
  const BlockId id = state_.arena.block_at(address);
  return id == kNone ? std::nullopt : std::optional(info_of(state_.arena, id));
}

std::optional<BlockInfo> Pool::set_flag(Address address, BlockFlag flag, bool on) {
  const Locked locked(lock_);
  end_lease_at(address);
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
  end_leases();
  lock_.forget_collisions();
  frees_of_newest_ = 0;
  now_ = std::max(now_, now);
  state_.arena.set_time(now_);
  state_.timeline.advance(now_, state_.arena.totals().allocated, state_.arena.totals().reserved);
}

PoolState Pool::snapshot() {
  // Page faults on fresh memory would take most of the time under the lock, so take them first.
  const auto capacity = [this] {
    const Locked locked(lock_);
    return state_.arena.blocks().capacity();
  };
  PoolState copy;
  copy.arena.blocks().make_room(capacity());
  const Locked locked(lock_);
  end_leases();
  copy = state_;
  return copy;
}

ArenaTotals Pool::totals() {
  const Locked locked(lock_);
  end_leases();
  return state_.arena.totals();
}

Counters Pool::counters() {
  const Locked locked(lock_);
  end_leases();
  return state_.counters;
}

}  // namespace cupool
