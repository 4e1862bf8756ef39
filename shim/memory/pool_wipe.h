// Clears the memory that one of the driver's default pools has kept, where reuse is safe and pays.
#pragma once

#include "config/memory_kinds.h"
#include "shim/sync/private_stream.h"

namespace cupool {

// A PoolScrubber::Wipe.
bool wipe_pool_block(Context& context, MemoryKind kind, ClearQueue& queue, Range block);

// Call before a hint for managed memory that cupool does not pool. It may be in a default pool, whose next
// block would inherit the hint.
void note_hint_on_unpooled_memory();

}  // namespace cupool
