// A thread-safe caching pool of address ranges. It knows nothing of CUDA.
//
// pool.cpp has the paths that take only the lock; pool_growth.cpp and pool_release.cpp call the backend.
// Whatever reads the pool as a whole first ends the leases of pool_leases.cpp, so it sees one plain arena.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "pool/backend.h"
#include "pool/budget.h"
#include "pool/lease.h"
#include "pool/policy.h"
#include "pool/pool_state.h"
#include "pool/spin_lock.h"

namespace cupool {

struct PoolConfig {
  Bytes segment_size = 0;
  bool carve = true;
  // False where frees do not wait, so that a release has to stall the GPU first.
  bool often_idle = true;
  Interval idle_release;
  // Serial numbers of blocks start above this.
  std::uint64_t first_serial = 0;
  // Threads get leases after this many waits for the lock, or frees of the newest block in a row.
  // advance_time() starts both counts again.
  unsigned lease_threshold = 64;
  // If set, the invariants are checked after every operation, and this is told of each violation.
  void (*on_violation)(const std::vector<std::string>&) = nullptr;
};

struct Request {
  Bytes bytes = 0;
  SiteId site = 0;
  Lane lane = kContextLane;  // On a stream's lane, the block is needed only in that stream's order.
};

struct Allocation {
  Outcome outcome = Outcome::ok;
  int error = 0;
  Address address = 0;
  std::uint64_t serial = 0;
  LanePoint freed_at;  // Where a block that was still pending had been freed; otherwise tick 0.

  explicit operator bool() const { return address != 0; }
};

// A free that has begun. Until it is finished or cancelled, no one can free or get the block.
struct Claim {
  BlockId block = kNone;
  std::uint32_t generation = 0;
  std::uint64_t serial = 0;
  std::uint8_t flags = 0;
  bool direct = false;
  // For a block that was part of a lease, and so had no record of its own.
  Lease* lease = nullptr;
  Address address = 0;

  explicit operator bool() const { return block != kNone; }
};

struct BlockInfo {
  Address address = 0;
  Bytes requested = 0;
  Bytes size = 0;
  Range segment;
  std::uint64_t serial = 0;
  std::uint8_t flags = 0;
};

struct Deferral {
  Tick tick = 0;
  Backlog backlog = Backlog::none;
};

// A block that is about to be allocated in a new segment.
struct Growth {
  Bytes block = 0;
  Bytes segment = 0;
};

class Pool {
 public:
  // The budget keeps a pointer to the pool, so they must end together.
  Pool(PoolConfig config, Backend& backend, Budget& budget);
  ~Pool() { delete leases_.load(); }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // Throws std::bad_alloc, with nothing lost, if the host has no memory for the records.
  Allocation allocate(const Request& request);
  // Counts a block that the caller got from the driver itself. Gives its serial number.
  std::uint64_t adopt(Address address, const Request& request, Nanoseconds driver_time);
  void record_failure(const Request& request, Outcome outcome);
  // Gives the bytes that did not fit.
  Bytes preallocate(const std::vector<BlockBatch>& batches);

  Claim begin_free(Address address);
  void cancel_free(const Claim& claim);
  // `waited` is the time for the GPU, or for the driver to free a direct block. Says whether to trim().
  bool finish_free(const Claim& claim, Nanoseconds waited);
  // Finishes the free of a direct block by releasing it through the backend.
  void give_back_direct(const Claim& claim);
  // Finishes a free whose block stays occupied until the lane passes the tick that this gives.
  Deferral defer_free(const Claim& claim, Lane lane);
  // Counts a free of an address where no block starts.
  void count_bad_free(Address address);
  void count(Counter counter);

  void pass(LanePoint point);
  bool any_pending() const;
  bool any_pending_on_context_lane() const;
  Tick now() const;
  Mark mark(Lane lane) const;
  void follow(Lane lane, const Mark& mark);

  std::optional<BlockInfo> describe(Address address);
  // Gives the block as it was before.
  std::optional<BlockInfo> set_flag(Address address, BlockFlag flag, bool on);

  // Gives back the empty segments that the footprint bound, the cache limit or the idle time rule out.
  void trim(Urgency urgency, Growth coming = {});
  // Gives back at least `wanted` bytes if it has them, preallocated ones last. `reason` may be null.
  Bytes evict(Bytes wanted, Counter reason, Urgency urgency = Urgency::now);
  Bytes reclaimable();
  // The memory died with its context. The totals stay.
  void forget();
  // Time comes from outside, so that no allocation reads a clock.
  void advance_time(Nanoseconds now);

  bool responsive();
  PoolState snapshot();
  ArenaTotals totals();
  Counters counters();
  const Budget& budget() const { return budget_; }
  Pool* sibling() const { return sibling_; }

 private:
  // One event covers this many bytes of deferred frees, or this many frees.
  static constexpr Bytes kBatchBytes = 4 * kMiB;
  static constexpr Bytes kFreesPerBatch = 256;
  static constexpr std::uint64_t kMostPendingFrees = 16384;

  using Picker = std::function<std::pair<SegmentId, Counter>()>;
  struct Plan {
    Growth growth;
    bool over_bound = false;
    bool creeping_up = false;
  };

  [[nodiscard]] bool goes_direct(Bytes size) const { return !config_.carve && size < kPage; }

  Allocation take_cached(const Request& request, Reach reach);
  Allocation take_pending(const Request& request, FitRules rules, bool own) CUPOOL_REQUIRES(lock_);
  Allocation hand_out(BlockId id, const Request& request, bool hit) CUPOOL_REQUIRES(lock_);
  void note_peaks(LeasedBytes::Sums leased) CUPOOL_REQUIRES(lock_);
  // The claim's block, or none if its context has died.
  BlockId block_of(const Claim& claim) CUPOOL_REQUIRES(lock_);
  void count_free(const Block& block) CUPOOL_REQUIRES(lock_);
  Tick add_pending(BlockId id, Lane lane, std::uint32_t frees) CUPOOL_REQUIRES(lock_);
  Backlog take_backlog() CUPOOL_REQUIRES(lock_);
  void operation_done() CUPOOL_REQUIRES(lock_);
  void check_now() CUPOOL_REQUIRES(lock_);

  [[nodiscard]] Leases& leases() const { return *leases_.load(std::memory_order_acquire); }
  [[nodiscard]] Lease* own_active_lease() const {
    Leases* all = leases_.load(std::memory_order_acquire);
    Lease* own = all != nullptr ? &all->of_this_thread() : nullptr;
    return own != nullptr && own->active() ? own : nullptr;
  }
  [[gnu::noinline]] Allocation take_leased(Lease& lease, const Request& request);
  [[gnu::noinline]] Allocation take_new_lease(const Request& request) CUPOOL_REQUIRES(lock_);
  [[gnu::noinline]] static Claim begin_leased_free(Lease& lease, Address address);
  // Nothing if the lease has ended since the free began.
  [[gnu::noinline]] std::optional<Deferral> finish_leased_free(const Claim& claim, BlockState next,
                                                               Nanoseconds waited);
  [[gnu::noinline]] BlockId take_from_lease(const Claim& claim) CUPOOL_REQUIRES(lock_);
  [[gnu::noinline]] void note_peaks_with_leases() CUPOOL_REQUIRES(lock_);
  [[gnu::noinline]] void end_lease(Lease& lease) CUPOOL_REQUIRES(lock_);
  [[gnu::noinline]] void end_lease_at(Address address) CUPOOL_REQUIRES(lock_);
  void end_leases() CUPOOL_REQUIRES(lock_);

  [[gnu::noinline]] Allocation allocate_on_miss(const Request& request);
  Allocation take_after(Effort effort, const Request& request);
  Allocation take_after_lingering(const Request& request);
  Bytes obtainable();
  Plan plan_growth(Bytes bytes) const;
  Allocation recover(const Request& request, Bytes size, SegmentKind kind);
  // What may yet make room: frees that other threads have begun, and segments on their way in or out.
  std::pair<bool, std::uint64_t> movement() const;
  Allocation grow(const Request& request, Bytes size, SegmentKind kind);
  BlockId install(Range range, SegmentKind kind) CUPOOL_REQUIRES(lock_);

  bool exceeds_bound(Growth coming) const CUPOOL_REQUIRES(lock_);
  std::pair<SegmentId, Counter> next_to_trim(Growth coming) const CUPOOL_REQUIRES(lock_);
  Bytes release_each(const Picker& pick);

  alignas(64) mutable SpinLock lock_;
  alignas(64) Policy policy_ CUPOOL_GUARDED_BY(lock_);
  std::uint32_t generation_ CUPOOL_GUARDED_BY(lock_) = 0;
  std::uint32_t frees_under_way_ CUPOOL_GUARDED_BY(lock_) = 0;
  std::uint32_t active_leases_ CUPOOL_GUARDED_BY(lock_) = 0;
  unsigned frees_of_newest_ CUPOOL_GUARDED_BY(lock_) = 0;
  std::uint64_t last_serial_ CUPOOL_GUARDED_BY(lock_);
  Bytes published_cached_ CUPOOL_GUARDED_BY(lock_) = 0;
  Bytes batch_weight_ CUPOOL_GUARDED_BY(lock_) = 0;
  Nanoseconds now_ CUPOOL_GUARDED_BY(lock_) = 0;
  PoolState state_ CUPOOL_GUARDED_BY(lock_);
  alignas(64) const PoolConfig config_;
  Backend& backend_;
  Budget& budget_;
  Pool* sibling_ = nullptr;
  std::atomic<Leases*> leases_ = nullptr;  // Made with the first lease.
};

}  // namespace cupool
