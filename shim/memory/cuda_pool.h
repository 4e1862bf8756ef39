// The parts that serve one kind of memory in one context, put together.
#pragma once

#include <atomic>
#include <memory>

#include "pool/allocator/allocator.h"
#include "pool/formats/identity.h"
#include "shim/memory/clearing.h"
#include "shim/memory/direct_clearer.h"
#include "shim/memory/pending_frees.h"
#include "shim/sources/driver_source.h"
#include "shim/sources/other_caches.h"

namespace cupool {

class CudaPool;

// The pools that share limits: those of one kind on one device, or on the host. Never destroyed.
struct PoolGroup {
  PoolGroup(MemoryKind its_kind, const Device* its_device, PoolGroup* older);

  const MemoryKind kind;
  const Device* const device;  // Null on the host.
  PoolGroup* const next;
  Reclaimer reclaimer;
  OtherCaches other_caches;  // Only the groups of device memory have any.
  std::atomic<const CudaPool*> preallocated_in = nullptr;
};

// Never destroyed. Its totals carry over to the context that next takes the place of its own.
class CudaPool {
 public:
  CudaPool(Context& context, const PoolIdentity& identity, PoolGroup& group, OtherCaches& other_caches,
           CudaPool* older);

  Allocation allocate(const Request& request) {
    if (preallocation_due_.load(std::memory_order_relaxed)) preallocate();
    return allocator_.allocate(request);
  }
  // The context has died.
  void forget();

  [[nodiscard]] const PoolIdentity& identity() const { return identity_; }
  [[nodiscard]] const KindTraits& traits() const { return traits_of(identity_.kind); }
  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] CudaPool* next() const { return next_; }
  [[nodiscard]] PoolGroup& group() const { return group_; }
  [[nodiscard]] OtherCaches& other_caches() const { return other_caches_; }
  Pool& pool() { return pool_; }
  Allocator& allocator() { return allocator_; }
  PendingFrees& pending() { return pending_; }
  Clearing& clearing() { return clearing_; }
  DirectClearer& direct_clearer() { return direct_clearer_; }
  DriverSource& source() { return *source_; }

 private:
  [[gnu::cold, gnu::noinline]] void preallocate();

  Context& context_;
  const PoolIdentity identity_;
  CudaPool* const next_;
  PoolGroup& group_;
  OtherCaches& other_caches_;
  std::atomic<bool> preallocation_due_;
  const std::unique_ptr<DriverSource> source_;
  Pool pool_;
  PendingFrees pending_;
  Clearing clearing_;
  DirectClearer direct_clearer_;
  Allocator allocator_;  // Last, since other threads can reach the pool once this has joined the group.
};

}  // namespace cupool
