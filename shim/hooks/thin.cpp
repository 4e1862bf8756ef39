// Hooks that only guard and retry.
#include "shim/hooks/define_hook.h"
#include "shim/hooks/submit.h"

namespace cupool {

CUPOOL_SUBMIT_HOOKS(CUPOOL_DEFINE_HOOK)

CUPOOL_RETRY_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
