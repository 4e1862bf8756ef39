// What a synchronous free waits for. docs/free-modes.md describes the modes.
#pragma once

#include "shim/memory/cuda_pool.h"

namespace cupool {

// Waits for all work that could touch a block of the pool, as the driver's free does.
Waited wait_for_users(CudaPool& pool);

// Ends the free of a block that is not direct. On an error the block stays live.
CUresult finish_synchronous_free(CudaPool& pool, const Claim& claim);

}  // namespace cupool
