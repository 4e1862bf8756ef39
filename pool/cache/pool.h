// A thread-safe cache of address ranges. It knows nothing of CUDA, and calls nothing outside itself: an
// Allocator brings it segments, and a PoolCache takes them away.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "pool/cache/budget.h"
#include "pool/cache/leases.h"
#include "pool/policy/placement.h"
#include "pool/policy/retention.h"

namespace cupool {

struct PoolConfig {
  Bytes segment_size = 0;
  bool carve = true;
  // A block of whole pages has its segment to itself, unless that is preallocated. Whoever imports a block
  // maps its whole segment.
  bool isolates = false;
  // Otherwise a pending block is held because of cupool.
  bool frees_wait = true;
  Interval idle_release;
  // Serial numbers of blocks start above this.
  std::uint64_t first_serial = 0;
  // Threads get leases after this many waits for the lock, or frees of the newest block in a row.
  // advance_time() starts both counts again.
  unsigned lease_threshold = 64;
  // Checks the invariants after every operation. See take_violations().
  bool always_check = false;
  // A freed block is dirty, and serves no one until it has been cleared.
  bool clears = false;
  bool rounds_to_pages = true;  // See Arena.
  bool migrates = false;        // Its pages may lie on the card or on the host.
  // Its blocks are cupool's own, so even the live ones are slack.
  bool all_is_slack = false;
};

// The segment to get for a request that missed.
struct Growth : NewSegment {
  SegmentKind kind = SegmentKind::pooled;
  std::uint32_t generation = 0;
  bool over_bound = false;
  Reason reason = Reason::nothing_cached;
};

struct PoolSums {
  ArenaTotals totals;
  Counters counters;
};

// Functions that may need new records throw std::bad_alloc, with nothing lost, if the host has no memory.
class Pool {
 public:
  Pool(const PoolConfig& config, Budget& budget);
  ~Pool() { delete leases_.load(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // Blocks.

  // Empty on a miss.
  Allocation take(const Request& request);
  [[gnu::noinline]] Allocation take(const Request& request, Reach reach);
  Claim begin_free(Address address);
  [[gnu::noinline]] void cancel_free(const Claim& claim);
  // `waited` is the time for the GPU, or for the driver to free a direct block. Says whether to trim.
  [[gnu::noinline]] bool finish_free(const Claim& claim, Nanoseconds waited);
  // Finishes a free whose block stays occupied until the lane passes the tick that this gives.
  [[gnu::noinline]] Deferral defer_free(const Claim& claim, Lane lane);

  // The first live block with a byte in the range, which lies within one page.
  std::optional<BlockInfo> describe(Address address, Bytes size = 1);
  void set_flag(Address address, BlockFlag flag, bool on);
  void mark_exported(Address address);

  // Pending blocks; see Occupancy.

  void pass(LanePoint point);
  void follow(Lane lane, const Mark& mark);
  [[nodiscard]] Mark mark(Lane lane) const;
  struct Pending {
    Tick now = 0;
    Bytes bytes = 0;
    bool on_context_lane = false;
  };
  [[nodiscard]] Pending pending() const;

  // Dirty blocks; see DirtyRuns.

  [[nodiscard]] bool batch_is_due() const { return batch_due_.load(std::memory_order_relaxed); }
  // Adds up to `most_runs` dirty runs to `runs`, which must have the capacity, and gives the number of their
  // batch. Their segments can still be removed, so the caller must keep releases from passing it while it
  // clears.
  std::uint64_t begin_clearing(bool shared_too, std::size_t most_runs, std::vector<Range>& runs);
  void finish_clearing(std::uint64_t batch);
  // On which lists there is memory that could serve a request.
  struct Dirty {
    bool waiting = false;
    bool shared = false;
    bool clearing = false;
  };
  [[nodiscard]] Dirty dirty_for(Bytes bytes) const;

  // Segments.

  // With `exact`, or if the budget allows no more risk, it has nothing to spare.
  Growth plan_growth(const Request& request, bool exact);
  // Adds the segment, with the risk that the caller has taken from the budget, and allocates the request in
  // it. With no bytes requested, only adds it. Nothing if the context has died since the plan.
  std::optional<Allocation> add_segment(Address base, const Growth& growth, const Request& request);
  // Whether an empty segment has to go back: it is never used again, it is idle, or the pool is over a bound.
  [[nodiscard]] bool has_surplus(NewSegment coming) const;
  [[nodiscard]] bool has_condemned_segment() const;
  // These two give an empty range if there is no such segment. `reason` may be null.
  Range remove_surplus(NewSegment coming);
  Range remove_towards(Bytes wanted, bool preallocated_too, Counter reason);
  // Whether the block is direct, or its segment could not be kept after the free.
  [[nodiscard]] bool goes_with_its_segment(const Claim& claim) const;
  // If so, finishes the free and removes the segment.
  Range remove_with(const Claim& claim);
  // No part of any segment that it has now is used again. For memory that another process has come to share.
  void seal_segments();
  // The same for the segment that holds the address.
  void seal_segment_at(Address address);
  // The memory died with its context. Gives the records as they were; the statistics stay.
  Arena forget();
  // Counts the deaths of its contexts.
  [[nodiscard]] std::uint32_t generation() const;

  // Time comes from outside, so that no allocation reads a clock.
  void advance_time(Nanoseconds now);
  // See idle_before().
  void set_crowded(bool crowded);
  // Makes what threads have leased available to all again.
  void end_leases();

  // Statistics. Reading them changes nothing.

  [[gnu::noinline]] void count(Counter counter, std::uint64_t amount = 1);
  // Counts a free of an address where no block starts.
  [[gnu::noinline]] void count_bad_free(Address address);
  void count_failure(const Request& request, Outcome outcome, Bytes obtainable);
  [[nodiscard]] PoolSums sums() const;
  [[nodiscard]] PoolState snapshot() const;
  struct Frees {
    Bytes under_way = 0;
    std::uint64_t finished = 0;
  };
  [[nodiscard]] Frees frees() const;
  // What always_check has found since the last call.
  std::vector<std::string> take_violations();
  [[nodiscard]] bool responsive(std::chrono::milliseconds patience = kLongestHold) const;
  [[nodiscard]] Budget& budget() const { return budget_; }
  [[nodiscard]] const PoolConfig& config() const { return config_; }

 private:
  [[nodiscard]] Leases& leases() const { return *leases_.load(std::memory_order_acquire); }
  [[nodiscard]] bool leasing() const CUPOOL_REQUIRES(lock_) {
    const Leases* all = leases_.load(std::memory_order_relaxed);
    return all != nullptr && all->any_active();
  }
  [[nodiscard]] Lease* own_active_lease() const {
    Leases* all = leases_.load(std::memory_order_acquire);
    Lease* own = all != nullptr ? &all->of_this_thread() : nullptr;
    return own != nullptr && own->active() ? own : nullptr;
  }
  [[gnu::noinline]] Allocation take_new_lease(const Request& request) CUPOOL_REQUIRES(lock_);
  [[gnu::noinline]] Allocation take_pending(const Request& request, const FitRules& rules, bool own)
      CUPOOL_REQUIRES(lock_);
  Allocation hand_out(BlockId id, const Request& request, bool hit) CUPOOL_REQUIRES(lock_);
  void end_lease_at(Address address) CUPOOL_REQUIRES(lock_);
  void end_all_leases() CUPOOL_REQUIRES(lock_);

  // The claim's block, or none if its context has died.
  BlockId block_of(const Claim& claim) CUPOOL_REQUIRES(lock_);
  void end_life(const Block& block) CUPOOL_REQUIRES(lock_);
  [[nodiscard]] bool is_better_direct(const Request& request, Bytes size) const CUPOOL_REQUIRES(lock_);
  [[nodiscard]] bool leaves_surplus(const Claim& claim) const CUPOOL_REQUIRES(lock_);
  [[nodiscard]] Bytes excess(NewSegment coming) const CUPOOL_REQUIRES(lock_);
  [[nodiscard]] bool has_idle_segment() const CUPOOL_REQUIRES(lock_);
  [[nodiscard]] bool any_surplus(NewSegment coming) const CUPOOL_REQUIRES(lock_);
  void seal(SegmentId id) CUPOOL_REQUIRES(lock_);
  Range remove(SegmentId id) CUPOOL_REQUIRES(lock_);

  [[nodiscard]] RiskLeft risk_left() const CUPOOL_REQUIRES(lock_);
  [[nodiscard]] FitRules rules_for(Bytes size, Reach reach) const CUPOOL_REQUIRES(lock_);
  // False if another pool has taken the rest of the allowance meanwhile.
  bool cover_risk(BlockId run, Bytes size) CUPOOL_REQUIRES(lock_);

  void operation_done() CUPOOL_REQUIRES(lock_);
  [[gnu::cold, gnu::noinline]] void check_now() CUPOOL_REQUIRES(lock_);

  alignas(64) mutable SpinLock lock_;
  alignas(64) const Placement placement_;
  std::uint32_t generation_ CUPOOL_GUARDED_BY(lock_) = 0;
  unsigned frees_of_newest_ CUPOOL_GUARDED_BY(lock_) = 0;
  Holdings published_ CUPOOL_GUARDED_BY(lock_);  // What the budget has on record for this pool.
  bool crowded_ CUPOOL_GUARDED_BY(lock_) = false;
  Nanoseconds now_ CUPOOL_GUARDED_BY(lock_) = 0;
  RecentSizes recent_sizes_ CUPOOL_GUARDED_BY(lock_);
  PoolState state_ CUPOOL_GUARDED_BY(lock_);
  std::vector<std::string> violations_ CUPOOL_GUARDED_BY(lock_);
  alignas(64) const PoolConfig config_;
  Budget& budget_;
  std::atomic<bool> batch_due_ = false;
  std::atomic<Leases*> leases_ = nullptr;  // Made with the first lease.
};

}  // namespace cupool
