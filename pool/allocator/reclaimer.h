// Gives back the empty segments of the pools that share a budget, the longest idle first.
#pragma once

#include "pool/allocator/cleaner.h"
#include "pool/allocator/segment_source.h"
#include "pool/allocator/waiter.h"
#include "pool/cache/pool.h"

namespace cupool {

// A pool with the means to fill and to drain it.
struct Member {
  Pool& pool;
  SegmentSource& source;
  Waiter& waiter;
  // Stands for the work that a free in this pool waits for. Members may share one.
  const void* context = nullptr;
  Cleaner* cleaner = nullptr;  // Null for a pool that does not clear.
  Member* next = nullptr;
};

class Reclaimer {
 public:
  explicit Reclaimer(const BudgetConfig& config) : budget_(config) {}

  Budget& budget() { return budget_; }
  // Members never leave, so they must last as long as the reclaimer is used.
  void join(Member& member);

  // Gives back what the member's retention rules out, and then whatever is over the cache limit.
  [[gnu::noinline]] void trim(Member& member, Urgency urgency, Coming coming = {});
  // Gives back at least `wanted` bytes if it can, preallocated ones last. `reason` may be null.
  Bytes evict(Bytes wanted, Urgency urgency, Counter reason);
  // The same, quietly, for memory that is not needed yet: it spares preallocated segments.
  void evict_cached(Bytes wanted);
  // Gives back a segment that is in no pool. Says whether the source took it.
  bool give_back(Member& member, Range range);
  struct Early {
    bool freed = false;   // The claim is finished.
    bool waited = false;  // The release has waited for the GPU, as the free must.
  };
  // For a source whose release waits for the GPU: lets that be the wait of a free that empties a surplus
  // segment.
  Early release_with(Member& member, const Claim& claim);

  // Ends leases and the pending state of blocks in every pool, so that their segments can go.
  void settle(Effort effort);
  // What an eviction of everything would give back, or has to wait for.
  Bytes reclaimable();

  // A segment on its way into or out of a pool. An allocation fails only once none is.
  class Transit {
   public:
    explicit Transit(Reclaimer& reclaimer) : reclaimer_(reclaimer) { ++reclaimer.in_transit_; }
    ~Transit() { --reclaimer_.in_transit_; }
    Transit(const Transit&) = delete;
    Transit& operator=(const Transit&) = delete;
    void arrived() { ++reclaimer_.arrivals_; }

   private:
    Reclaimer& reclaimer_;
  };
  // An allocation that has run out. Meanwhile cupool takes no memory for itself, which would starve it.
  class Need {
   public:
    explicit Need(Reclaimer& reclaimer) : reclaimer_(reclaimer) { ++reclaimer.needs_; }
    ~Need() { --reclaimer_.needs_; }
    Need(const Need&) = delete;
    Need& operator=(const Need&) = delete;

   private:
    Reclaimer& reclaimer_;
  };
  [[nodiscard]] bool in_need() const { return needs_ != 0; }
  // What other threads may yet do to make room.
  struct Movement {
    bool under_way = false;
    std::uint64_t finished = 0;
  };
  [[nodiscard]] Movement movement() const;
  // Waits for what is under way, and says whether anything has finished since `before`.
  [[nodiscard]] bool await_movement(Movement before) const;

 private:
  struct Run {
    bool begun = false;
    bool failed = false;
    Bytes released = 0;
  };

  // Releases the ranges that `next` takes out of the pool, until it gives an empty one.
  template <typename Next>
  Run release_each(Member& member, Urgency urgency, Next next);
  // The same across pools, the longest idle first, while `wanted(bytes released so far)`.
  template <typename Wanted>
  Bytes release_oldest(const Member* caller, Urgency urgency, bool preallocated_too, Counter reason,
                       Wanted wanted);

  Budget budget_;
  std::atomic<Member*> members_ = nullptr;
  alignas(64) std::atomic<unsigned> in_transit_ = 0;
  std::atomic<unsigned> needs_ = 0;
  std::atomic<std::uint64_t> arrivals_ = 0;
  std::atomic<Bytes> returned_ = 0;
};

}  // namespace cupool
