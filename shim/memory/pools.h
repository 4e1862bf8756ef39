// The process's pools. The list only grows, so it is read without a lock.
#pragma once

#include <sched.h>

#include "shim/memory/cuda_pool.h"
#include "shim/sources/address_map.h"

namespace cupool {

namespace detail {
inline constinit std::atomic<CudaPool*> newest_pool = nullptr;
}  // namespace detail

template <typename Wanted>
CudaPool* find_pool(Wanted wanted) {
  CudaPool* pool = detail::newest_pool.load(std::memory_order_acquire);
  while (pool != nullptr && !wanted(*pool)) pool = pool->next();
  return pool;
}

template <typename Visit>
void for_each_pool(Visit visit) {
  find_pool([&](CudaPool& pool) { return visit(pool), false; });
}

inline CudaPool* find_pool(const Context& context, const PoolIdentity& identity) {
  return find_pool(
      [&](const CudaPool& pool) { return &pool.context() == &context && pool.identity() == identity; });
}

// On the host, that is the pool for these flags on the caller's NUMA node.
inline PoolIdentity identity_for(const Context& context, MemoryKind kind, unsigned host_flags = 0) {
  PoolIdentity identity{kind, context.device().ordinal, host_flags};
  if (unsigned core = 0; traits_of(kind).on_host) getcpu(&core, &identity.numa_node);
  return identity;
}

// Gives the one that exists, if another thread was first.
[[gnu::cold, gnu::noinline]] CudaPool& add_pool(Context& context, const PoolIdentity& identity);

// No allocation is ever here, so the driver answers as it would for the program's bad pointer, and cannot
// take it for part of a segment.
inline constexpr Address kNowhere = 1;

// The pool that has `address` in one of its segments, once its context is not about to die. A thread that
// holds a lock does not wait for that, since the context's end may be waiting for the thread.
inline CudaPool* pool_holding(Address address) {
  const auto owner = [address] { return static_cast<CudaPool*>(address_map.owner_of(address)); };
  CudaPool* pool = owner();
  if (pool == nullptr || !pool->context().is_closing() || HeldLocks::any_on_this_thread()) return pool;
  pool->context().wait_out_closing();
  return owner();
}

}  // namespace cupool
