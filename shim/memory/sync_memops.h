// SYNC_MEMOPS belongs to a block, but the driver keeps it per segment: it is on while any block has it.
// A block has kSyncMemops while its setting differs from that of new memory.
#pragma once

#include "shim/memory/cuda_pool.h"

namespace cupool {

CUresult set_sync_memops(CudaPool& pool, const BlockInfo& block, bool on);
bool sync_memops_of(const CudaPool& pool, const BlockInfo& block);
// Call once a block with kSyncMemops is freed. By then its address may be another block's.
[[gnu::noinline]] void drop_sync_memops(Address block, std::uint64_t serial);
void forget_sync_memops(const CudaPool& pool);

}  // namespace cupool
