// Hooks that only guard and retry.
#include "shim/hooks/retry.h"
#include "shim/interpose/define_hook.h"
#include "shim/memory/submission_gate.h"

namespace cupool {
namespace {

template <typename Function, typename... Args>
[[gnu::flatten]] CUresult submit(Function next, Args... args) {
  return retry([&] {
    const Submission submission;
    return next(args...);
  });
}

}  // namespace

CUPOOL_SUBMIT_HOOKS(CUPOOL_DEFINE_HOOK)
CUPOOL_RETRY_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
