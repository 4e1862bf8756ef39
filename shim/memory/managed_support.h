// Where cupool can work on managed memory at all.
#pragma once

#include "shim/sync/contexts.h"

namespace cupool {

// Without concurrent access, the host may touch a block only while the GPU uses nothing with the same
// attachment, so blocks could not share a segment. Advice is undone through the newer call.
inline bool driver_allows_managed_pooling(const Context& context) {
  return context.device().shares_managed_memory && driver::cuMemAdvise_v2.exists();
}

// With several contexts, all of them can reach a segment.
inline bool can_pool_managed_memory(const Context& context) {
  return driver_allows_managed_pooling(context) && !several_live_contexts();
}

}  // namespace cupool
