#include "shim/serve/closing.h"

#include "shim/copy/copy_use.h"
#include "shim/life/trace_recorder.h"
#include "shim/managed/blocks.h"
#include "shim/memory/managed_hints.h"
#include "shim/memory/pools.h"
#include "shim/memory/sync_memops.h"
#include "shim/sync/contexts.h"

namespace cupool {

CUresult closing(const std::function<bool(const Context&)>& may_end, const std::function<CUresult()>& call,
                 const std::function<bool(const Context&, CUresult)>& died) {
  CopyUse::abandon_interrupted();
  std::vector<Context*> closed;
  for_each_context([&](Context& context) {
    if (context.handle() != nullptr && may_end(context)) closed.push_back(&context);
  });
  // The driver's pool may or may not outlast the context.
  DefaultPool::for_each([&](DefaultPool& pool) {
    if (std::ranges::any_of(closed, [&](const Context* context) { return pool.serves(context->device()); }))
      pool.restore();
  });
  for (Context* context : closed) context->begin_closing();
  const CUresult result = call();
  for (Context* context : closed) {
    const bool dead = context->handle() != nullptr && died(*context, result);
    for_each_pool([&](CudaPool& pool) {
      if (!dead || &pool.context() != context) return;
      trace_loss_of_live_blocks(pool.identity(), pool.pool());
      forget_sync_memops(pool);
      forget_hints(pool);
      forget_managed_blocks(pool);
      pool.forget();
    });
    context->end_closing(dead);
  }
  return result;
}

}  // namespace cupool
