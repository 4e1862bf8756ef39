// Clears the memory that one of the driver's default pools has kept, where reuse is safe and pays.
#pragma once

#include "shim/caches/pool_scrubber.h"

namespace cupool {

extern const PoolScrubber::Wiper kPoolWiper;

// Call before a hint for managed memory that cupool does not pool. It may be in a default pool, whose next
// block would inherit the hint.
void note_hint_on_unpooled_memory();

}  // namespace cupool
