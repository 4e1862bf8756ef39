// The driver's own memory pools. The program sees the default one as it would be bare.
#include <cstring>

#include "shim/caches/brokers.h"
#include "shim/hooks/define_hook.h"
#include "shim/serve/retry.h"

namespace cupool {
namespace {

DefaultPool* default_pool_for(CUmemoryPool handle) {
  DefaultPool* found = nullptr;
  for_each_card([&](CardCaches& card) {
    if (card.default_pool.is(handle)) found = &card.default_pool;
  });
  return found;
}

// A program that sets a threshold or makes a pool looks after this memory itself.
void leave_pools_to_the_program() {
  DefaultPool::leave_to_the_program();
  for_each_card([](CardCaches& card) { card.default_pool.restore(); });
}

CUresult mem_pool_create(Next<driver::cuMemPoolCreate> next, CUmemoryPool* pool,
                         const CUmemPoolProps* properties) {
  leave_pools_to_the_program();
  return retry(next, pool, properties);
}

CUresult mem_pool_set_attribute(Next<driver::cuMemPoolSetAttribute> next, CUmemoryPool handle,
                                CUmemPool_attribute attribute, void* value) {
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) leave_pools_to_the_program();
  if (DefaultPool* pool = default_pool_for(handle)) pool->note_reset(attribute);
  return next(handle, attribute, value);
}

CUresult mem_pool_get_attribute(Next<driver::cuMemPoolGetAttribute> next, CUmemoryPool handle,
                                CUmemPool_attribute attribute, void* value) {
  const auto forward = [&] { return next(handle, attribute, value); };
  DefaultPool* pool = default_pool_for(handle);
  if (pool != nullptr) return pool->read(attribute, value, std::cref(forward));
  const CUresult result = forward();
  // Another thread may have raised its threshold meanwhile.
  pool = default_pool_for(handle);
  return pool != nullptr ? pool->read(attribute, value, std::cref(forward)) : result;
}

}  // namespace

CUPOOL_DRIVER_POOL_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
