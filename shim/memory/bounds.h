// The check that the driver makes of a copy or a fill, for blocks that it sees only as parts of a segment.
#pragma once

#include "shim/memory/pools.h"

namespace cupool {

// Whether the range starts in a segment of cupool's, and the driver would refuse it bare.
inline bool leaves_its_block(Range range, bool may_be_pageable = false) {
  CudaPool* pool = range.size != 0 ? pool_holding(range.base) : nullptr;
  if (pool == nullptr) return false;
  const std::optional<BlockInfo> block = pool->pool().describe(range.base);
  // Freed pinned memory is ordinary host memory to the driver.
  if (!block) return !(may_be_pageable && pool->traits().on_host);
  return range.size > block->address + block->requested - range.base;
}

}  // namespace cupool
