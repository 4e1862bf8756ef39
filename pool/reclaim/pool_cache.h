// A pool as a Cache: it takes empty segments out of the pool and hands them to a sink.
#pragma once

#include "pool/cache/pool.h"
#include "pool/reclaim/broker.h"
#include "pool/reclaim/segment_sink.h"

namespace cupool {

class PoolCache final : public Cache {
 public:
  // The owner has it join the broker, once other threads may reach the pool.
  PoolCache(Pool& pool, SegmentSink& sink, Waiter& waiter, Broker& broker)
      : pool_(pool), sink_(sink), waiter_(waiter), broker_(broker) {}

  void settle(Effort effort) override;
  Bytes give_back(const Demand& demand) override;
  std::optional<Bytes> releasable() override;
  [[nodiscard]] Movement movement() const override;
  void tend(Nanoseconds now, bool crowded) override;

  // Whether the pool could take on `more` with nothing going back. It claims allowance if that helps.
  bool has_allowance_for(const Holdings& more);
  // Gives back the pool's surplus, in one run unless the allowance needs more. Says whether anything went.
  [[gnu::noinline]] bool trim(Urgency urgency, NewSegment coming = {});
  // Gives back a segment that is in no pool. Says whether the sink took it.
  bool release(Range range);
  // The accounts of a release. `returned` is what the driver has got back, which may lag behind the segments.
  void note_released(std::uint64_t segments, Bytes returned);

  // Whether the free would leave a segment that has to go back.
  bool has_to_release(const Claim& claim);
  struct FreeByRelease {
    bool freed = false;   // The claim is finished.
    bool waited = false;  // The release has waited for the GPU, as the free must.
  };
  // Where a release waits for the GPU: lets that be the wait of a free whose segment has to go back anyway.
  FreeByRelease free_by_release(const Claim& claim);

  // A segment on its way into or out of the pool. An allocation fails only once none is.
  class Transit {
   public:
    explicit Transit(PoolCache& cache) : cache_(cache) { ++cache.in_transit_; }
    ~Transit() { --cache_.in_transit_; }
    Transit(const Transit&) = delete;
    Transit& operator=(const Transit&) = delete;
    void arrived() { ++cache_.arrivals_; }

   private:
    PoolCache& cache_;
  };

  [[nodiscard]] Pool& pool() const { return pool_; }
  [[nodiscard]] Waiter& waiter() const { return waiter_; }
  [[nodiscard]] Broker& broker() const { return broker_; }

 private:
  struct Run {
    bool begun = false;
    bool failed = false;
    Bytes released = 0;
  };

  // Releases the ranges that `next` takes out of the pool, until it gives an empty one or the sink stops.
  template <typename Next>
  Run release_each(Urgency urgency, Next next);

  Pool& pool_;
  SegmentSink& sink_;
  Waiter& waiter_;
  Broker& broker_;
  alignas(64) std::atomic<unsigned> in_transit_ = 0;
  std::atomic<std::uint64_t> arrivals_ = 0;
  std::atomic<bool> crowded_ = false;  // It has turned memory away since the last tend().
};

}  // namespace cupool
