// SYNC_MEMOPS belongs to a block, but the driver keeps it per segment: it is on while any block has it.
#pragma once

#include "shim/memory/cuda_pool.h"

namespace cupool {

CUresult set_sync_memops(CudaPool& pool, const BlockInfo& block, bool on);
// Call once a block with kSyncMemops is freed. By then its address may be another block's.
void drop_sync_memops(Address block, std::uint64_t serial);
void forget_sync_memops(const CudaPool& pool);

}  // namespace cupool
