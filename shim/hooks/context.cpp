// The calls that destroy a context's memory, or let another context reach it.
#include "shim/hooks/retry.h"
#include "shim/interpose/define_hook.h"
#include "shim/interpose/scopes.h"
#include "shim/life/trace_recorder.h"
#include "shim/memory/contexts.h"

namespace cupool {
namespace {

// Only one call that may destroy a context runs at a time.
constinit std::mutex closing_mutex;
// Retains of each primary context that cupool has seen and that are not yet released.
constinit std::array<std::atomic<int>, 256> retains{};

std::atomic<int>* retains_of(CUdevice device) {
  return static_cast<std::size_t>(device) < retains.size() ? &retains.at(static_cast<std::size_t>(device))
                                                           : nullptr;
}

// Makes a call while the contexts that it `may_end` are closed to use, and forgets those that `died`.
template <typename MayEnd, typename Call, typename Died>
CUresult closing(MayEnd may_end, Call call, Died died) {
  const std::scoped_lock lock(closing_mutex);
  std::vector<Context*> closed;
  for_each_context([&](Context& context) {
    if (context.handle() != nullptr && may_end(context)) closed.push_back(&context);
  });
  for (Context* context : closed) context->begin_closing();
  const CUresult result = call();
  for (Context* context : closed) {
    const bool dead = context->handle() != nullptr && died(*context, result);
    for_each_pool([&](CudaPool& pool) {
      if (dead && &pool.context() == context) trace_loss_of_live_blocks(pool.identity(), pool.pool());
    });
    context->end_closing(dead);
  }
  return result;
}

bool was_reset(const Context& context, CUresult /*result*/) { return context.was_reset(); }

CUresult ctx_destroy(Next<driver::cuCtxDestroy_v2> next, CUcontext handle) {
  return closing([&](const Context& context) { return context.handle() == handle; },
                 [&] { return next(handle); },
                 [](const Context&, CUresult result) { return result == CUDA_SUCCESS; });
}

// The last detach destroys the context, which then stops being current.
CUresult ctx_detach(Next<driver::cuCtxDetach> next, CUcontext handle) {
  const bool was_current = current_handle() == handle;
  return closing(
      [&](const Context& context) { return context.handle() == handle; }, [&] { return next(handle); },
      [&](const Context& context, CUresult result) {
        return result == CUDA_SUCCESS && ((was_current && current_handle() != handle) || context.was_reset());
      });
}

template <typename Call>
CUresult closing_primary(CUdevice device, Call call) {
  return closing([&](const Context& context) { return context.device().ordinal == device; }, call, was_reset);
}

CUresult primary_ctx_reset(Next<driver::cuDevicePrimaryCtxReset_v2> next, CUdevice device) {
  return closing_primary(device, [&] { return next(device); });
}

CUresult primary_ctx_retain(Next<driver::cuDevicePrimaryCtxRetain> next, CUcontext* context,
                            CUdevice device) {
  const CUresult result = retry(next, context, device);
  if (result == CUDA_SUCCESS && retains_of(device) != nullptr) ++*retains_of(device);
  return result;
}

// Libraries retain and release beside other threads' work, so a release that is not the last stalls no one.
CUresult primary_ctx_release(Next<driver::cuDevicePrimaryCtxRelease_v2> next, CUdevice device) {
  std::atomic<int>* count = retains_of(device);
  std::optional<CUresult> result;
  {
    const std::scoped_lock lock(closing_mutex);
    const int before = count != nullptr && *count > 0 ? count->fetch_sub(1) : 0;
    if (before > 1) {
      result = next(device);
      // Something may have released the others unseen.
      bool reset = false;
      for_each_context(
          [&](Context& context) { reset = reset || (context.handle() != nullptr && context.was_reset()); });
      if (!reset) return *result;
    }
  }
  return closing_primary(device, [&] { return result ? *result : next(device); });
}

CUresult green_ctx_destroy(Next<driver::cuGreenCtxDestroy> next, CUgreenCtx green) {
  return closing([](const Context&) { return true; }, [&] { return next(green); }, was_reset);
}

// The owner's frees must wait for a peer even if neither has allocated yet.
void note_peer_access(CUcontext owner_handle, bool has_access) {
  Context* peer = current_context();
  const CurrentContext pushed(owner_handle);
  Context* owner = pushed ? current_context() : nullptr;
  if (owner != nullptr && peer != nullptr) owner->set_peer(*peer, has_access);
}

CUresult enable_peer_access(Next<driver::cuCtxEnablePeerAccess> next, CUcontext owner, unsigned flags) {
  const CUresult result = retry(next, owner, flags);
  if (result == CUDA_SUCCESS) note_peer_access(owner, true);
  return result;
}

CUresult disable_peer_access(Next<driver::cuCtxDisablePeerAccess> next, CUcontext owner) {
  const CUresult result = next(owner);
  if (result == CUDA_SUCCESS) note_peer_access(owner, false);
  return result;
}

}  // namespace

CUPOOL_CONTEXT_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
