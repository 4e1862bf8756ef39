// Hits and frees. pool_segments.cpp has the rest of Pool: segments coming and going, time and statistics.
#include "pool/cache/pool.h"

#include <utility>

namespace cupool {

Pool::Pool(const PoolConfig& config, Budget& budget)
    : placement_(config.segment_size, config.carve, config.isolates),
      state_{.last_serial = config.first_serial, .arena = Arena(config.clears, config.rounds_to_pages)},
      config_(config),
      budget_(budget) {}

// Results are built in place: copying one that was just written stalls the processor.
Allocation Pool::take(const Request& request) {
  Lease* lease = own_active_lease();
  const bool from_lease = lease != nullptr && Leases::suits(request);
  bool may_be_peak = false;
  Allocation allocation =
      from_lease ? leases().take(*lease, request.bytes, may_be_peak) : take(request, Reach::by_policy);
  if (!allocation && from_lease) allocation = take(request, Reach::by_policy);
  if (may_be_peak) {
    const Locked locked(lock_);
    leases().note_peaks(state_);
  }
  return allocation;
}

[[gnu::flatten]] Allocation Pool::take(const Request& request, Reach reach) {
  if (request.bytes > budget_.capacity() || (request.bytes <= kLargestSmall && !config_.carve)) return {};
  const Locked locked(lock_);
  const Bytes size = state_.arena.size_for(request.bytes);
  if (size <= Lease::kLargestBlock &&
      std::max(lock_.collisions(), frees_of_newest_) >= config_.lease_threshold &&
      reach == Reach::by_policy) {
    if (const Allocation leased = take_new_lease(request)) return leased;
  }
  Arena& arena = state_.arena;
  arena.blocks().reserve();
  if (request.site != 0) state_.statistics.sites.make_room(request.site);
  const bool on_stream = request.lane != kContextLane;
  // No rule bears on a page that is shared already.
  BlockId run = size < kPage && !on_stream ? arena.index().best_part_of_page(size) : kNone;
  if (run == kNone) {
    const FitRules rules = rules_for(size, reach);
    if (on_stream) {
      if (const Allocation reused = take_pending(request, rules, true)) return reused;
    }
    run = arena.best_fit(size, rules);
    if (run == kNone || (reach == Reach::by_policy && !cover_risk(run, size)))
      return on_stream ? take_pending(request, rules, false) : Allocation();
    if (reach != Reach::by_policy)
      budget_.note_overdraft(arena.segment(arena.blocks()[run].segment).risk_added_by(size));
  }
  return hand_out(arena.carve(run, size), request, true);
}

Allocation Pool::take_pending(const Request& request, const FitRules& rules, bool own) {
  const auto take = own ? &Occupancy::take_own : &Occupancy::take_from_followed;
  const auto reuse =
      (state_.occupancy.*take)(state_.arena, request.lane, block_size_for(request.bytes), rules);
  if (reuse.block == kNone) return {};
  Counters& counters = state_.statistics.counters;
  ++(own ? counters.local_reuses : counters.cross_stream_reuses);
  Allocation allocation = hand_out(reuse.block, request, true);
  allocation.freed_at = reuse.freed_at;
  return allocation;
}

Allocation Pool::take_new_lease(const Request& request) {
  if (!Leases::suits(request) || config_.always_check) return {};
  if (leases_.load(std::memory_order_relaxed) == nullptr) leases_ = new Leases;
  Lease& lease = leases().of_this_thread();
  leases().end(state_, lease);
  Arena& arena = state_.arena;
  if (!Placement::allows_leases(Lease::kBytes * Leases::kCount, budget_.room(), arena)) return {};
  const BlockId run = arena.best_fit(Lease::kBytes, rules_for(Lease::kBytes, Reach::by_policy));
  if (run == kNone || !cover_risk(run, Lease::kBytes)) return {};
  // So that ending the lease cannot fail.
  arena.blocks().set_aside(Lease::kMostParts);
  const BlockId id = arena.carve(run, Lease::kBytes);
  operation_done();
  return leases().begin(state_, lease, {id, arena.blocks()[id].address, generation_}, request.bytes);
}

Allocation Pool::hand_out(BlockId id, const Request& request, bool hit) {
  Arena& arena = state_.arena;
  const std::uint64_t serial = ++state_.last_serial;
  arena.make_live(id, request.bytes, serial, request.site);
  state_.statistics.count_allocation(request.bytes, request.site, hit);
  if (leasing()) {
    leases().note_peaks(state_);
  } else {
    state_.statistics.note_peaks(arena.totals());
  }
  Block& block = arena.blocks()[id];
  if (request.lane != kContextLane) block.flags = kStreamOrdered;
  operation_done();
  return {.address = block.address, .serial = serial, .freed_at = {}};
}

RiskLeft Pool::risk_left() const {
  const Bytes whole = budget_.most_risk();
  return {beyond(whole, budget_.risk_taken()), whole};
}

FitRules Pool::rules_for(Bytes size, Reach reach) const {
  return placement_.rules_for(size, reach, risk_left(), state_.arena.totals(),
                              state_.statistics.counters.peak_occupied_bytes);
}

bool Pool::cover_risk(BlockId run, Bytes size) {
  const Segment& segment = state_.arena.segment(state_.arena.blocks()[run].segment);
  const Bytes added = segment.risk_added_by(size);
  if (!budget_.take_risk(added, segment.empty() ? segment.range.size : 0)) return false;
  published_.at_risk += added;
  return true;
}

Claim Pool::begin_free(Address address) {
  if (Lease* lease = own_active_lease()) {
    if (const Claim claim = Leases::begin_free(*lease, address)) return claim;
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
  state_.statistics.peak_map.note_free(state_.arena);
  block.state = BlockState::freeing;
  state_.freeing_bytes += block.size;
  // The neighbours load while the caller waits for the GPU.
  __builtin_prefetch(&blocks[block.below], 1);
  __builtin_prefetch(&blocks[block.above], 1);
  const Segment& segment = state_.arena.segment(block.segment);
  return {.block = id,
          .generation = generation_,
          .serial = block.serial,
          .flags = block.flags,
          .direct = segment.kind == SegmentKind::direct,
          .is_last = segment.busy_bytes == block.size + segment.retired_bytes,
          .adds_to_cache = segment.range.size - segment.at_risk,
          .address = address,
          .requested = block.requested};
}

BlockId Pool::block_of(const Claim& claim) {
  if (claim.generation != generation_) return kNone;
  if (claim.lease == nullptr) return claim.block;
  end_lease_at(claim.address);
  return state_.arena.blocks().unindex(claim.address);
}

void Pool::cancel_free(const Claim& claim) {
  const Locked locked(lock_);
  const BlockId id = block_of(claim);
  if (id == kNone) return;
  state_.freeing_bytes -= state_.arena.blocks()[id].size;
  state_.arena.blocks()[id].state = BlockState::live;
  state_.arena.blocks().index(id);
}

void Pool::end_life(const Block& block) {
  state_.freeing_bytes -= block.size;
  frees_of_newest_ = block.serial == state_.last_serial ? frees_of_newest_ + 1 : 0;
  state_.statistics.count_free(block);
  state_.arena.end_life(block);
}

[[gnu::flatten]] bool Pool::finish_free(const Claim& claim, Nanoseconds waited) {
  const BlockState next = config_.clears ? BlockState::dirty : BlockState::free;
  if (claim.lease != nullptr && leases().finish_free(claim, next, waited)) return false;
  const Locked locked(lock_);
  const BlockId id = block_of(claim);
  if (id == kNone) return false;
  Arena& arena = state_.arena;
  Counters& counters = state_.statistics.counters;
  const SegmentId segment = arena.blocks()[id].segment;
  end_life(arena.blocks()[id]);
  arena.recycle(id);
  if (claim.direct) {
    budget_.refund(remove(segment).size);
    ++counters.driver_frees;
    counters.driver_free_ns += waited;
  } else if (waited != 0) {
    ++counters.free_waits;
    counters.free_wait_ns += waited;
  }
  operation_done();
  if (any_surplus({}) || budget_.excess() != 0) return true;
  budget_.note_peak_slack();
  return false;
}

Deferral Pool::defer_free(const Claim& claim, Lane lane) {
  if (claim.lease != nullptr && lane == kContextLane) {
    if (const auto deferral = leases().finish_free(claim, BlockState::pending, 0)) return *deferral;
  }
  const Locked locked(lock_);
  const BlockId id = block_of(claim);
  if (id == kNone) return {};
  const Block freed = state_.arena.blocks()[id];
  Tick tick = 0;
  try {
    tick = state_.add_pending(id, lane, 1);
  } catch (const std::bad_alloc&) {
    // The claim stays open, and must find its block again.
    if (claim.lease != nullptr) state_.arena.blocks().index(id);
    throw;
  }
  end_life(freed);
  operation_done();
  return {tick, lane == kContextLane ? state_.occupancy.take_backlog() : Backlog::none};
}

std::optional<BlockInfo> Pool::describe(Address address, Bytes size) {
  const Locked locked(lock_);
  Arena& arena = state_.arena;
  size == 1 ? end_lease_at(address) : end_all_leases();
  BlockId id = arena.block_at(address);
  for (Address at = round_up(address + 1, kUnit); id == kNone && at - address < size; at += kUnit) {
    if (arena.blocks().find(at) != kNone) id = arena.block_at(at);
  }
  if (id == kNone) return std::nullopt;
  const Block& block = arena.blocks()[id];
  return BlockInfo{block.address, block.requested, block.size, arena.segment(block.segment).range,
                   block.serial,  block.flags};
}

void Pool::set_flag(Address address, BlockFlag flag, bool on) {
  const Locked locked(lock_);
  end_lease_at(address);
  const BlockId id = state_.arena.block_at(address);
  if (id == kNone) return;
  std::uint8_t& flags = state_.arena.blocks()[id].flags;
  flags = static_cast<std::uint8_t>(on ? flags | flag : flags & ~flag);
}

void Pool::mark_exported(Address address) {
  const Locked locked(lock_);
  end_all_leases();
  const BlockId id = state_.arena.block_at(address);
  if (id != kNone) state_.arena.mark_exported(id);
}

std::uint64_t Pool::begin_clearing(bool shared_too, std::size_t most_runs, std::vector<Range>& runs) {
  const Locked locked(lock_);
  state_.arena.begin_clearing(shared_too, most_runs, runs);
  operation_done();
  return state_.arena.dirty().batches();
}

void Pool::finish_clearing(std::uint64_t batch) {
  const Locked locked(lock_);
  state_.arena.finish_clearing(batch);
  operation_done();
}

Pool::Dirty Pool::dirty_for(Bytes bytes) const {
  const Locked locked(lock_);
  const Arena& arena = state_.arena;
  const Bytes size = arena.size_for(bytes);
  const bool carves = placement_.shares(size, arena.totals());
  return {arena.could_serve(DirtyRuns::kDirty, size, carves),
          size < kPage && arena.could_serve(DirtyRuns::kShared, size, carves),
          arena.could_serve(DirtyRuns::kClearing, size, carves)};
}

void Pool::pass(LanePoint point) {
  const Locked locked(lock_);
  state_.statistics.counters.global_reuses += state_.occupancy.pass(state_.arena, point);
  operation_done();
}

void Pool::follow(Lane lane, const Mark& mark) {
  const Locked locked(lock_);
  state_.occupancy.follow(lane, mark);
}

Mark Pool::mark(Lane lane) const {
  const Locked locked(lock_);
  return state_.occupancy.mark(lane);
}

Pool::Pending Pool::pending() const {
  const Locked locked(lock_);
  const Occupancy& occupancy = state_.occupancy;
  return {occupancy.now(), occupancy.pending_bytes(), occupancy.context_queue().by_tick.head != kNone};
}

void Pool::end_lease_at(Address address) {
  if (!leasing()) return;
  leases().end_at(state_, address);
  operation_done();
}

void Pool::end_all_leases() {
  if (!leasing()) return;
  leases().end_all(state_);
  operation_done();
}

void Pool::end_leases() {
  const Locked locked(lock_);
  end_all_leases();
}

void Pool::operation_done() {
  const ArenaTotals& totals = state_.arena.totals();
  // The driver too holds a block that was freed on a stream, until that stream has got there.
  const Bytes slack = beyond(totals.slack, config_.frees_wait ? state_.occupancy.pending_bytes() : 0);
  // In whole pages, so that most operations on small blocks change nothing that other pools share.
  Holdings holdings{totals.cached, totals.unused_preallocated, totals.at_risk, slack / kPage * kPage};
  if (config_.all_is_slack)
    holdings = {
        .cached = totals.cached, .slack = totals.reserved, .own_use = totals.reserved - totals.cached};
  if (holdings != published_) budget_.change(std::exchange(published_, holdings), holdings);
  if (config_.clears) {
    // Written only when it changes, since every free reads it.
    if (const bool due = state_.arena.dirty().fills_a_batch(); due != batch_is_due()) batch_due_ = due;
  }
  if (config_.always_check) check_now();
}

void Pool::check_now() {
  try {
    if (violations_.empty()) violations_ = find_violations(state_);
  } catch (const std::bad_alloc&) {
    return;  // The operation itself is complete, and the next check sees the same state.
  }
}

}  // namespace cupool
