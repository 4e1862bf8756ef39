// The caps that several pools share: all pools of one device, or all pinned pools.
#pragma once

#include <atomic>
#include <optional>

#include "pool/counters.h"

namespace cupool {

class Pool;

class Budget {
 public:
  static constexpr Bytes kUnlimited = ~Bytes{0};

  Budget(Bytes capacity, const std::optional<Quota>& limit, const std::optional<Quota>& cache_limit)
      : capacity_(capacity),
        limit_(limit ? limit->of(capacity) : kUnlimited),
        cache_limit_(cache_limit ? cache_limit->of(capacity) : kUnlimited) {}

  // Bytes are charged before the driver is asked and refunded after it has them back, so the limit is exact.
  bool charge(Bytes bytes) {
    Bytes held = held_.load();
    do {
      if (bytes > limit_ - held) return false;
    } while (!held_.compare_exchange_weak(held, held + bytes));
    return true;
  }
  void refund(Bytes bytes) { held_ -= bytes; }

  [[nodiscard]] Bytes capacity() const { return capacity_; }
  [[nodiscard]] Bytes limit() const { return limit_; }
  [[nodiscard]] Bytes cache_limit() const { return cache_limit_; }
  [[nodiscard]] Bytes held() const { return held_.load(); }
  [[nodiscard]] Bytes headroom() const { return limit_ - held(); }

  // Gives back empty segments of any of the pools until `wanted` bytes are gone. Waits for the GPU.
  Bytes evict(Bytes wanted, Counter reason);
  // What an eviction of everything would give back, or has to wait for.
  [[nodiscard]] Bytes reclaimable() const;

 private:
  friend class Pool;

  // A segment on its way into or out of a pool. An allocation fails only once none is.
  class Transit {
   public:
    explicit Transit(Budget& budget) : budget_(budget) { ++budget.in_transit_; }
    ~Transit() { --budget_.in_transit_; }
    Transit(const Transit&) = delete;
    Transit& operator=(const Transit&) = delete;
    void arrived() { ++budget_.arrivals_; }

   private:
    Budget& budget_;
  };

  const Bytes capacity_;
  const Bytes limit_;
  const Bytes cache_limit_;
  std::atomic<Bytes> held_ = 0;
  std::atomic<Bytes> cached_ = 0;  // Kept only under a cache limit.
  std::atomic<unsigned> in_transit_ = 0;
  std::atomic<std::uint64_t> arrivals_ = 0;
  std::atomic<Pool*> pools_ = nullptr;  // Pools join and never leave.
};

}  // namespace cupool
