#include "pool/cache/leases.h"

#include <utility>

namespace cupool {
namespace {

constexpr std::array kLeaseCounters{&Counters::requested_bytes, &Counters::frees, &Counters::free_waits,
                                    &Counters::free_wait_ns};
constexpr std::size_t kLeaseSizes = std::bit_width(Lease::kLargestBlock);

// Writes only what has changed, since the pool's counters are in another core's cache.
void add_counts(const Counters& from, Counters& to) {
  for (std::size_t power = 0; power < kLeaseSizes; ++power) {
    const std::uint64_t hits = from.by_size.at(power).hits;
    if (hits == 0) continue;
    to.by_size.at(power).hits += hits;
    to.hits += hits;
    to.allocations += hits;
  }
  for (const Counter counter : kLeaseCounters) {
    if (from.*counter != 0) to.*counter += from.*counter;
  }
}

void clear_counts(Counters& counters) {
  std::fill_n(counters.by_size.begin(), kLeaseSizes, SizeCounts());
  for (const Counter counter : kLeaseCounters) counters.*counter = 0;
}

}  // namespace

bool Leases::add_live(const Lease::Part& part) {
  const std::uint64_t added = part.requested << 32 | part.size();
  const Sums live = Sums::from(live_.fetch_add(added) + added);
  const Sums room = Sums::from(room_below_peaks_.load());
  return live.allocated <= room.allocated && live.occupied <= room.occupied;
}

Allocation Leases::take(Lease& lease, Bytes bytes, bool& may_be_peak) {
  const Locked locked(lease.lock);
  const Lease::Part* part = lease.allocate(bytes);
  if (part == nullptr) return {};
  may_be_peak = !add_live(*part);
  return {.address = part->address, .serial = part->serial, .freed_at = {}};
}

Claim Leases::begin_free(Lease& lease, Address address) {
  const Locked locked(lease.lock);
  Lease::Part* part = lease.find(address, BlockState::live);
  if (part == nullptr) return {};
  part->state = BlockState::freeing;
  return {.block = lease.terms.run,
          .generation = lease.terms.generation,
          .serial = part->serial,
          .lease = &lease,
          .address = address};
}

std::optional<Deferral> Leases::finish_free(const Claim& claim, BlockState next, Nanoseconds waited) {
  Lease& lease = *claim.lease;
  const Locked locked(lease.lock);
  Lease::Part* part = lease.find(claim.address, BlockState::freeing);
  if (part == nullptr || part->serial != claim.serial) return std::nullopt;
  part->state = next;
  live_.fetch_sub(part->requested << 32 | part->size());
  lease.drop_free_parts_on_top();
  ++lease.counters.frees;
  if (waited != 0) ++lease.counters.free_waits;
  lease.counters.free_wait_ns += waited;
  return Deferral{.backlog = next == BlockState::pending ? std::exchange(lease.backlog, {}) : Backlog::none};
}

Allocation Leases::begin(PoolState& state, Lease& lease, Lease::Terms terms, Bytes bytes) {
  state.arena.blocks()[terms.run].state = BlockState::leased;
  ++active_;
  const Locked locked(lease.lock);
  lease.begin(terms, state.last_serial);
  lease.backlog = std::max(lease.backlog, state.occupancy.take_backlog());
  const Lease::Part& part = *lease.allocate(bytes);
  add_live(part);
  note_peaks(state);
  return {.address = part.address, .serial = part.serial, .freed_at = {}};
}

// The room is set before the leased bytes are read, so a block that is missed here is noticed by its thread.
void Leases::note_peaks(PoolState& state) {
  const ArenaTotals& totals = state.arena.totals();
  Statistics& statistics = state.statistics;
  const auto publish_room = [&] {
    room_below_peaks_ = Sums{statistics.timeline.open_peak() - totals.allocated,
                             statistics.counters.peak_occupied_bytes - totals.occupied}
                            .word();
  };
  statistics.note_peaks(totals);
  publish_room();
  const Sums leased = Sums::from(live_.load());
  statistics.note_peaks(totals.allocated + leased.allocated, totals.occupied + leased.occupied,
                        totals.reserved);
  publish_room();
}

Leases::Sums Leases::dissolve(PoolState& state, const Lease& lease) {
  Arena& arena = state.arena;
  arena.blocks().bring_back(Lease::kMostParts);
  BlockId rest = lease.terms.run;
  const auto cut = [&](Bytes size) {
    return size < arena.blocks()[rest].size ? arena.split_front(rest, size) : std::exchange(rest, kNone);
  };
  Sums live;
  const std::span parts = lease.parts();
  for (auto part = parts.begin(); part != parts.end();) {
    // Freed neighbours stay one run, which is what makes a lease cheap to end.
    const auto differs = [&](const Lease::Part& other) {
      return in_use(other.state) || other.state != part->state;
    };
    const auto end = std::find_if(part + 1, parts.end(), differs);
    const BlockId id = cut(end[-1].address + end[-1].size() - part->address);
    if (in_use(part->state)) {
      // Even a block that is being freed is indexed, since its claim knows only the address.
      arena.make_live(id, part->requested, part->serial, 0);
      arena.blocks()[id].state = part->state;
      if (part->state == BlockState::freeing) state.freeing_bytes += part->size();
      live = {live.allocated + part->requested, live.occupied + part->size()};
    } else if (part->state == BlockState::pending) {
      state.add_pending(id, kContextLane, static_cast<std::uint32_t>(end - part));
    } else if (part->state == BlockState::dirty) {
      arena.recycle(id);
    } else {
      arena.put_back(id);
    }
    part = end;
  }
  if (rest != kNone) arena.put_back(rest);
  add_counts(lease.counters, state.statistics.counters);
  return live;
}

void Leases::end(PoolState& state, Lease& lease) {
  if (lease.terms.run == kNone) return;
  const Locked locked(lease.lock);
  const Sums live = dissolve(state, lease);
  clear_counts(lease.counters);
  lease.end();
  --active_;
  if (live.occupied == 0) return;
  // While these bytes move, every thread must ask the pool.
  room_below_peaks_ = 0;
  live_.fetch_sub(live.word());
  note_peaks(state);
}

void Leases::end_at(PoolState& state, Address address) {
  for (Lease& lease : each_) {
    if (lease.covers(address)) end(state, lease);
  }
}

void Leases::end_all(PoolState& state) {
  for (Lease& lease : each_) end(state, lease);
}

// Only the holder of the pool's lock takes more than one lease's, so the order does not matter.
template <typename Visit>
CUPOOL_LOCKING(no_thread_safety_analysis)
void Leases::visit_all_at_once(Visit visit) const {
  for (const Lease& lease : each_) lease.lock.lock();
  for (const Lease& lease : each_) {
    if (lease.terms.run != kNone) visit(lease);
  }
  for (const Lease& lease : each_) lease.lock.unlock();
}

void Leases::end_all_in(PoolState& copy) const {
  visit_all_at_once([&](const Lease& lease) { dissolve(copy, lease); });
  copy.statistics.note_peaks(copy.arena.totals());
}

void Leases::add_to(const Arena& arena, ArenaTotals& totals, Counters& counters) const {
  std::array<SegmentId, kCount> unused{};
  std::size_t unused_count = 0;
  visit_all_at_once([&](const Lease& lease) {
    add_counts(lease.counters, counters);
    for (const Lease::Part& part : lease.parts()) {
      if (!in_use(part.state)) continue;
      totals.allocated += part.requested;
      totals.occupied += part.size();
      if (arena.segment(arena.blocks()[lease.terms.run].segment).holds_slack()) totals.slack -= part.size();
      ++totals.live_blocks;
    }
    if (!std::ranges::all_of(lease.parts(), vacant, &Lease::Part::state)) return;
    // A segment with nothing in it but unused leases is as good as empty.
    const SegmentId id = unused.at(unused_count++) = arena.blocks()[lease.terms.run].segment;
    const Segment& segment = arena.segment(id);
    if (segment.busy_bytes == static_cast<Bytes>(std::ranges::count(unused, id)) * Lease::kBytes)
      (segment.kind == SegmentKind::preallocated ? totals.unused_preallocated : totals.cached) +=
          segment.range.size;
  });
  counters.peak_allocated_bytes = std::max(counters.peak_allocated_bytes, totals.allocated);
  counters.peak_occupied_bytes = std::max(counters.peak_occupied_bytes, totals.occupied);
}

bool Leases::responsive(std::chrono::milliseconds patience) {
  return std::ranges::all_of(each_, [=](Lease& lease) { return lease.lock.responsive(patience); });
}

}  // namespace cupool
