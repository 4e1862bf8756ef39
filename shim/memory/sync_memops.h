// SYNC_MEMOPS belongs to a block, but the driver keeps it per segment: it is on while any block has it.
#pragma once

#include "shim/memory/cuda_pool.h"

namespace cupool {

CUresult set_sync_memops(CudaPool& pool, const BlockInfo& block, bool on);
// Call before a block with kSyncMemops is freed.
void drop_sync_memops(Address block);
void forget_sync_memops(const CudaPool& pool);

}  // namespace cupool
