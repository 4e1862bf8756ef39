#include "pool/budget.h"

#include "pool/pool.h"

namespace cupool {

Bytes Budget::evict(Bytes wanted, Counter reason) {
  Bytes released = 0;
  for (Pool* pool = pools_.load(); pool != nullptr && released < wanted; pool = pool->sibling()) {
    released += pool->evict(wanted - released, reason);
  }
  return released;
}

Bytes Budget::reclaimable() const {
  Bytes bytes = 0;
  for (Pool* pool = pools_.load(); pool != nullptr; pool = pool->sibling()) bytes += pool->reclaimable();
  return bytes;
}

}  // namespace cupool
