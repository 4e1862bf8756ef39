#include "shim/memory/pools.h"

#include "pool/base/held_locks.h"

namespace cupool {
namespace {

constinit Mutex pools_mutex;

}  // namespace

CudaPool& add_pool(Context& context, const PoolIdentity& identity) {
  PoolGroup& group = group_for(identity.kind, context.device());
  const std::scoped_lock lock(pools_mutex);
  CudaPool* pool = find_pool(context, identity);
  if (pool == nullptr)
    detail::newest_pool = pool = new CudaPool(context, identity, group, detail::newest_pool);
  return *pool;
}

}  // namespace cupool
