// How a pool lends runs to threads and takes them back. The pool's lock comes before a lease's.
#include <utility>

#include "pool/pool.h"

namespace cupool {
namespace {

bool suits_lease(const Request& request) {
  return request.bytes <= Lease::kLargestBlock && request.site == 0 && request.lane == kContextLane;
}

// Writes only what has changed, since the pool's counters are in another core's cache.
void move_counts(Counters& from, Counters& to) {
  for (std::size_t power = 0; Bytes{1} << power <= Lease::kLargestBlock; ++power) {
    const std::uint64_t hits = std::exchange(from.by_size.at(power).hits, 0);
    if (hits == 0) continue;
    to.by_size.at(power).hits += hits;
    to.hits += hits;
    to.allocations += hits;
  }
  for (const Counter counter : {&Counters::frees, &Counters::free_waits, &Counters::free_wait_ns}) {
    if (from.*counter != 0) to.*counter += std::exchange(from.*counter, 0);
  }
}

}  // namespace

Allocation Pool::take_leased(Lease& lease, const Request& request) {
  if (!suits_lease(request)) return {};
  Allocation allocation;
  {
    const Locked locked(lease.lock);
    const Lease::Part* part = lease.allocate(request.bytes);
    if (part == nullptr) return {};
    allocation = {.address = part->address, .serial = part->serial, .freed_at = {}};
    if (leases().bytes.add(*part)) return allocation;
  }
  const Locked locked(lock_);
  note_peaks_with_leases();
  return allocation;
}

Allocation Pool::take_new_lease(const Request& request) {
  if (!suits_lease(request) || config_.on_violation != nullptr) return {};
  if (leases_.load(std::memory_order_relaxed) == nullptr) leases_ = new Leases;
  Lease& lease = leases().of_this_thread();
  end_lease(lease);
  Arena& arena = state_.arena;
  if (!policy_.allows_leases(Lease::kBytes * Leases::kCount, arena.index().bytes_in_small_holes(),
                             arena.totals()))
    return {};
  const BlockId run = arena.best_fit(Lease::kBytes, policy_.rules_for(Lease::kBytes, {}, Reach::by_policy));
  if (run == kNone) return {};
  // So that ending the lease cannot fail.
  arena.blocks().set_aside(Lease::kMostParts);
  const BlockId id = arena.carve(run, Lease::kBytes);
  arena.blocks()[id].state = BlockState::leased;
  ++active_leases_;

  const Locked locked(lease.lock);
  lease.begin({id, arena.blocks()[id].address, generation_}, last_serial_);
  lease.backlog = std::max(lease.backlog, take_backlog());
  const Lease::Part& part = *lease.allocate(request.bytes);
  leases().bytes.add(part);
  note_peaks_with_leases();
  return Allocation{.address = part.address, .serial = part.serial, .freed_at = {}};
}

Claim Pool::begin_leased_free(Lease& lease, Address address) {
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

std::optional<Deferral> Pool::finish_leased_free(const Claim& claim, BlockState next, Nanoseconds waited) {
  Lease& lease = *claim.lease;
  const Locked locked(lease.lock);
  Lease::Part* part = lease.find(claim.address, BlockState::freeing);
  if (part == nullptr || part->serial != claim.serial) return std::nullopt;
  part->state = next;
  leases().bytes.remove({part->requested, part->size()});
  lease.drop_free_parts_on_top();
  ++lease.counters.frees;
  if (waited != 0) ++lease.counters.free_waits;
  lease.counters.free_wait_ns += waited;
  return Deferral{.backlog = next == BlockState::pending ? std::exchange(lease.backlog, {}) : Backlog::none};
}

BlockId Pool::take_from_lease(const Claim& claim) {
  end_lease_at(claim.address);
  return state_.arena.blocks().unindex(claim.address);
}

// The room is set before the leased bytes are read, so a block that is missed here is noticed by its thread.
void Pool::note_peaks_with_leases() {
  const auto publish_room = [this]() CUPOOL_REQUIRES(lock_) {
    const ArenaTotals& totals = state_.arena.totals();
    leases().bytes.set_room_below_peaks({state_.timeline.open_peak() - totals.allocated,
                                         state_.counters.peak_occupied_bytes - totals.occupied});
  };
  note_peaks({});
  publish_room();
  note_peaks(leases().bytes.sums());
  publish_room();
}

void Pool::end_lease(Lease& lease) {
  if (lease.terms.run == kNone) return;
  const Locked locked(lease.lock);
  Arena& arena = state_.arena;
  arena.blocks().bring_back(Lease::kMostParts);
  BlockId rest = lease.terms.run;
  const auto cut = [&](Bytes size) CUPOOL_REQUIRES(lock_) {
    return size < arena.blocks()[rest].size ? arena.split_front(rest, size) : std::exchange(rest, kNone);
  };
  LeasedBytes::Sums live;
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
      if (part->state == BlockState::freeing) ++frees_under_way_;
      live = {live.allocated + part->requested, live.occupied + part->size()};
    } else if (part->state == BlockState::pending) {
      add_pending(id, kContextLane, static_cast<std::uint32_t>(end - part));
    } else {
      arena.recycle(id);
    }
    part = end;
  }
  if (rest != kNone) arena.recycle(rest);
  move_counts(lease.counters, state_.counters);
  lease.end();
  --active_leases_;
  if (live.occupied != 0) {
    // While these bytes move, every thread must ask the pool.
    leases().bytes.set_room_below_peaks({});
    leases().bytes.remove(live);
    note_peaks_with_leases();
  }
  operation_done();
}

void Pool::end_lease_at(Address address) {
  if (active_leases_ == 0) return;
  for (Lease& lease : leases().each) {
    if (lease.covers(address)) end_lease(lease);
  }
}

void Pool::end_leases() {
  if (active_leases_ == 0) return;
  for (Lease& lease : leases().each) end_lease(lease);
}

bool Pool::responsive() {
  const auto lease_responds = [](Lease& lease) { return lease.lock.responsive(); };
  return lock_.responsive() && (leases_ == nullptr || std::ranges::all_of(leases().each, lease_responds));
}

}  // namespace cupool
