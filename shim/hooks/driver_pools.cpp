// The driver's own memory pools. The program sees the default ones as they would be bare.
#include <cstring>

#include "shim/caches/brokers.h"
#include "shim/hooks/define_hook.h"
#include "shim/memory/forks.h"
#include "shim/serve/retry.h"

namespace cupool {
namespace {

// A device's own pool is found at its first use. The managed pools stay as they are; docs/managed.md says
// why.
void note_pool_of(CUmemLocation location, CUmemAllocationType type, CUmemoryPool handle) noexcept {
  const bool is_pinned =
      type == CU_MEM_ALLOCATION_TYPE_PINNED && location.type != CU_MEM_LOCATION_TYPE_DEVICE;
  // Until the program has made a pool, a location's current pool is its default one.
  if (!is_pinned || settings().pool != PoolMode::on || DefaultPool::is_left_to_the_program()) return;
  try {
    watch_for_forks();
    adopt_pinned_pool(handle);
  } catch (const std::bad_alloc&) {
    return;  // The pool stays as it is bare.
  }
}

template <typename Function>
CUresult get_pool_of_location(Function next, CUmemoryPool* pool, CUmemLocation* location,
                              CUmemAllocationType type) {
  const CUresult result = retry(next, pool, location, type);
  if (result == CUDA_SUCCESS) note_pool_of(*location, type, *pool);
  return result;
}

// A program that sets a threshold or makes a pool looks after this memory itself.
void leave_pools_to_the_program() {
  DefaultPool::leave_to_the_program();
  DefaultPool::for_each([](DefaultPool& pool) { pool.restore(); });
}

CUresult mem_pool_create(Next<driver::cuMemPoolCreate> next, CUmemoryPool* pool,
                         const CUmemPoolProps* properties) {
  leave_pools_to_the_program();
  return retry(next, pool, properties);
}

CUresult mem_pool_set_attribute(Next<driver::cuMemPoolSetAttribute> next, CUmemoryPool handle,
                                CUmemPool_attribute attribute, void* value) {
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) leave_pools_to_the_program();
  if (DefaultPool* pool = DefaultPool::find(handle)) pool->note_reset(attribute);
  return next(handle, attribute, value);
}

CUresult mem_pool_get_attribute(Next<driver::cuMemPoolGetAttribute> next, CUmemoryPool handle,
                                CUmemPool_attribute attribute, void* value) {
  const auto forward = [&] { return next(handle, attribute, value); };
  DefaultPool* pool = DefaultPool::find(handle);
  if (pool != nullptr) return pool->read(attribute, value, std::cref(forward));
  const CUresult result = forward();
  // Another thread may have raised its threshold meanwhile.
  pool = DefaultPool::find(handle);
  return pool != nullptr ? pool->read(attribute, value, std::cref(forward)) : result;
}

}  // namespace

CUPOOL_DRIVER_POOL_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
