// CUPOOL_STACKS: each distinct call stack is stored once, as modules and offsets. The command names them.
#pragma once

#include "config/options.h"
#include "pool/block.h"

namespace cupool {

SiteId record_call_stack();
// Adds "modules" and "stacks", with the stacks that the report's pools refer to.
void add_call_stacks(Json& report);

}  // namespace cupool
