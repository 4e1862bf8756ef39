// A pool on a CUDA context: the backend that the device and pinned kinds share, and what a free does.
#pragma once

#include <atomic>

#include "pool/identity.h"
#include "pool/pool.h"
#include "shim/memory/pending_work.h"

namespace cupool {

class Context;

// Never destroyed. Its totals carry over to the context that next takes the place of its own.
class CudaPool : public Backend {
 public:
  CudaPool(Context& context, PoolIdentity identity, Budget& budget);

  // Every pool of the process, newest first.
  static CudaPool* first();
  [[nodiscard]] CudaPool* next() const { return next_; }
  // Makes the pool known, once it is wholly constructed.
  void publish();

  // Whether any block exists that the address map does not show.
  static bool any_direct_blocks();
  static void note_direct_block();

  Allocation allocate(const Request& request);
  // Ends a synchronous free as CUPOOL_FREE says. On an error the block stays live.
  CUresult free(const Claim& claim);
  // Gives back memory that the policy rules out, if that stalls no one.
  void trim_if_idle();
  // The context has died.
  virtual void forget_all();
  // `stream` is null for a block that must be ready when the call returns.
  virtual CUresult fill(Address address, Bytes bytes, unsigned char value, CUstream stream) = 0;

  [[nodiscard]] const PoolIdentity& identity() const { return identity_; }
  [[nodiscard]] Context& context() const { return context_; }
  Pool& pool() { return pool_; }
  PendingWork& pending() { return pending_; }

 protected:
  virtual CUresult allocate_from_driver(Address* base, Bytes size) = 0;
  virtual CUresult free_to_driver(Range range) = 0;
  void forget(Range range) override;

 private:
  Acquired acquire(Bytes size, SegmentKind kind) final;
  void release(Range range) final;
  bool when_safe(Urgency urgency, const std::function<void()>& releases) final;
  void settle(Effort effort) final;
  bool await_oldest_frees() final;
  void reorder();

  bool release_once_idle(Nanoseconds patience, const std::function<void()>& releases);
  void release_after_waiting(const std::function<void()>& releases);
  [[gnu::cold, gnu::noinline]] void preallocate();
  CUresult free_after_wait(const Claim& claim);
  void free_later(const Claim& claim, bool close_batch_now);

  Context& context_;
  const PoolIdentity identity_;
  CudaPool* next_ = nullptr;
  std::atomic<bool> preallocation_due_;
  std::atomic<Nanoseconds> next_idle_attempt_ = 0;
  Pool pool_;
  PendingWork pending_;
};

template <typename Visit>
void for_each_pool(Visit visit) {
  for (CudaPool* pool = CudaPool::first(); pool != nullptr; pool = pool->next()) visit(*pool);
}

namespace detail {
inline constinit std::atomic<std::uint64_t> releases_done = 0;
}
inline std::uint64_t releases_so_far() { return detail::releases_done.load(); }
// Empties the caches, and says whether this or another thread has given the driver anything since.
[[gnu::cold, gnu::noinline]] bool make_room_since(std::uint64_t releases);

// Waits for the GPU. Gives the bytes released.
Bytes empty_caches(Counter reason);

}  // namespace cupool
