// The caches that compete for one device's memory: device segments, managed segments and the driver's pool.
#pragma once

#include "pool/allocator/reclaimer.h"
#include "shim/sources/default_pool.h"

namespace cupool {

class OtherCaches {
 public:
  OtherCaches(CUdevice ordinal, Reclaimer& device)
      : default_pool(ordinal, device.budget()), device_(device) {}

  // All of these give the bytes released. The driver moves managed pages to the host when device memory is
  // short, so no one waits for the GPU to free them.
  Bytes empty_for_device_memory() { return default_pool.empty() + empty_managed(&Counters::evictions); }
  Bytes empty_for_managed_memory(Urgency urgency) {
    return default_pool.empty() + device_.evict(Budget::kUnlimited, urgency, &Counters::evictions);
  }
  [[nodiscard]] bool hold_device_memory() const {
    return device_.reclaimable() != 0 || default_pool.kept() != 0;
  }
  // No one can tell how much of these caches lies on the device, so they go before its free memory is read.
  Bytes empty_for_a_query() {
    const Bytes managed_bytes = empty_managed(nullptr);
    if (managed_bytes != 0 || is_being_queried()) queried_until_ = deadline_in(kQueryLoop);
    return default_pool.empty_as_if_bare() + managed_bytes;
  }
  // Whether a managed block would be given back before its reuse, and so is better left to the driver.
  bool is_being_queried() {
    const Nanoseconds until = queried_until_.load(std::memory_order_relaxed);
    if (until == 0) return false;
    if (monotonic_now() < until) return true;
    queried_until_ = 0;
    return false;
  }

  DefaultPool default_pool;
  std::atomic<Reclaimer*> managed = nullptr;  // Null until the program uses managed memory.

 private:
  // Filling and emptying the cache costs some 0.1 ms, which is lost in the time between rarer queries.
  static constexpr std::chrono::milliseconds kQueryLoop{10};

  Bytes empty_managed(Counter reason) const {
    Reclaimer* reclaimer = managed.load();
    return reclaimer != nullptr ? reclaimer->evict(Budget::kUnlimited, Urgency::quietly, reason) : 0;
  }

  Reclaimer& device_;
  std::atomic<Nanoseconds> queried_until_ = 0;
};

}  // namespace cupool
