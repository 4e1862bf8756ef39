// Whether managed blocks can be reused, and whether that pays.
#pragma once

#include "pool/base/address.h"
#include "shim/sync/context.h"

namespace cupool {

// Whether blocks can share a segment unnoticed. Without concurrent access, the host may touch a block only
// while the GPU uses nothing with the same attachment. With several contexts, all of them can reach it.
bool can_pool_managed_memory(const Context& context);
// Call once for each allocation that could be pooled. See FaultBalance.
bool reuse_of_managed_memory_pays(Bytes bytes);
// Call at the free of a block with advice or prefetches, if it will be cleared. Those bring pages to the host
// without the faults that would show what reuse costs.
void charge_for_hinted_block(Range block, bool read_mostly);

}  // namespace cupool
