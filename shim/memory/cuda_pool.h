// The parts that serve one kind of memory in one context, put together.
#pragma once

#include <atomic>
#include <memory>

#include "pool/allocator/allocator.h"
#include "pool/formats/identity.h"
#include "shim/caches/brokers.h"
#include "shim/memory/clearing.h"
#include "shim/memory/direct_clearer.h"
#include "shim/memory/pending_frees.h"
#include "shim/release/driver_sink.h"

namespace cupool {

// Never destroyed. Its totals carry over to the context that next takes the place of its own.
class CudaPool {
 public:
  CudaPool(Context& context, const PoolIdentity& identity, PoolGroup& group, CudaPool* older);

  Allocation allocate(const Request& request) {
    if (preallocation_due_.load(std::memory_order_relaxed)) preallocate();
    return allocator_.allocate(request);
  }
  // Notices what has changed without a call of the program's. For cupool's own thread.
  void refresh();
  // The context has died.
  void forget();

  [[nodiscard]] const PoolIdentity& identity() const { return identity_; }
  [[nodiscard]] const KindTraits& traits() const { return traits_of(identity_.kind); }
  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] CudaPool* next() const { return next_; }
  Pool& pool() { return pool_; }
  PoolCache& cache() { return cache_; }
  Allocator& allocator() { return allocator_; }
  PendingFrees& pending() { return pending_; }
  Eraser& eraser() { return eraser_; }
  Clearing& clearing() { return clearing_; }
  DirectClearer& direct_clearer() { return direct_clearer_; }
  DriverSource& source() { return *source_; }
  DriverSink& sink() { return sink_; }
  PrivateStream& prefetch_stream() { return prefetch_stream_; }

 private:
  [[gnu::cold, gnu::noinline]] void preallocate();

  Context& context_;
  const PoolIdentity identity_;
  CudaPool* const next_;
  PoolGroup& group_;
  std::atomic<bool> preallocation_due_;
  ClearQueue clears_;
  PrivateStream prefetch_stream_;  // A prefetch must not queue behind clears.
  const std::unique_ptr<DriverSource> source_;
  DriverSink sink_;
  Pool pool_;
  PendingFrees pending_;
  Eraser eraser_;
  Clearing clearing_;
  DirectClearer direct_clearer_;
  PoolCache cache_;
  Allocator allocator_;
};

}  // namespace cupool
