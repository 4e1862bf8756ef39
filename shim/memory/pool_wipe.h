// Clears the memory that one of the driver's default pools has kept.
#pragma once

#include "config/memory_kinds.h"
#include "shim/caches/pool_scrubber.h"

namespace cupool {

const PoolScrubber::Wiper& wiper_for(MemoryKind kind);

}  // namespace cupool
