// The calls that start the driver, make a context, change how it waits, destroy its memory, or let another
// context reach it.
#include "pool/base/held_locks.h"
#include "shim/hooks/define_hook.h"
#include "shim/interpose/driver_lifetime.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/pools.h"
#include "shim/serve/closing.h"
#include "shim/serve/retry.h"
#include "shim/sync/contexts.h"
#include "shim/sync/primaries.h"

namespace cupool {
namespace {

CUresult init(Next<driver::cuInit> next, unsigned flags) {
  const CUresult result = next(flags);
  if (result == CUDA_SUCCESS) keep_driver_loaded();
  return result;
}

// Closing a context of the program's own would stall the threads that work in it.
bool may_be_primary(const Context& context) {
  const Primary* primary = primary_of(context.device().ordinal);
  return primary == nullptr || primary->handle == nullptr || primary->handle == context.handle();
}

bool was_reset(const Context& context, CUresult /*result*/) { return context.was_reset(); }

// Beside a second context, managed segments can no longer go back quietly.
void empty_managed_caches() {
  for_each_pool([](CudaPool& pool) {
    if (!pool.traits().migrates) return;
    pool.cache().settle(Effort::poll);
    pool.cache().give_back({});
  });
}

// Inside a lock it only calls the driver. The context still has to be counted, since its end will be.
template <typename Function, typename... Args>
CUresult obtain_context(CUdevice device, bool is_new, Function next, Args... args) {
  if (is_new && !HeldLocks::any_on_this_thread()) empty_managed_caches();
  return retry_for({device}, next, args...);
}

template <typename Function, typename... Args>
CUresult create_on(CUdevice device, Function next, Args... args) {
  const CUresult result = obtain_context(device, true, next, args...);
  if (result == CUDA_SUCCESS) count_live_contexts(1);
  return result;
}

// The device is the last argument of every version.
template <typename Function, typename... Args>
CUresult ctx_create(Function next, Args... args) {
  return create_on(std::get<sizeof...(Args) - 1>(std::tuple(args...)), next, args...);
}

// It keeps its device's primary context alive unseen, so it counts as a context of its own.
CUresult green_ctx_create(Next<driver::cuGreenCtxCreate> next, CUgreenCtx* green, CUdevResourceDesc resources,
                          CUdevice device, unsigned flags) {
  return create_on(device, next, green, resources, device, flags);
}

CUresult ctx_set_flags(Next<driver::cuCtxSetFlags> next, unsigned flags) {
  const CUresult result = next(flags);
  if (Context* context = result == CUDA_SUCCESS ? current_context() : nullptr) context->note_flags(flags);
  return result;
}

CUresult primary_ctx_set_flags(Next<driver::cuDevicePrimaryCtxSetFlags_v2> next, CUdevice device,
                               unsigned flags) {
  const CUresult result = next(device, flags);
  for_each_context([&](Context& context) {
    if (result == CUDA_SUCCESS && context.device().ordinal == device && may_be_primary(context))
      context.note_flags(flags);
  });
  return result;
}

CUresult ctx_destroy(Next<driver::cuCtxDestroy_v2> next, CUcontext handle) {
  const CUresult destroyed = closing([&](const Context& context) { return context.handle() == handle; },
                                     [&] { return next(handle); },
                                     [](const Context&, CUresult result) { return result == CUDA_SUCCESS; });
  if (destroyed == CUDA_SUCCESS) count_live_contexts(-1);
  return destroyed;
}

// The last detach destroys the context, which then stops being current.
CUresult ctx_detach(Next<driver::cuCtxDetach> next, CUcontext handle) {
  const bool was_current = current_handle() == handle;
  const auto is_gone = [&] { return was_current && current_handle() != handle; };
  const CUresult detached = closing([&](const Context& context) { return context.handle() == handle; },
                                    [&] { return next(handle); },
                                    [&](const Context& context, CUresult result) {
                                      return result == CUDA_SUCCESS && (is_gone() || context.was_reset());
                                    });
  if (detached == CUDA_SUCCESS && is_gone()) count_live_contexts(-1);
  return detached;
}

template <typename Call>
CUresult closing_primary(CUdevice device, Call call) {
  return closing(
      [&](const Context& context) { return context.device().ordinal == device && may_be_primary(context); },
      call, was_reset);
}

CUresult primary_ctx_reset(Next<driver::cuDevicePrimaryCtxReset_v2> next, CUdevice device) {
  return closing_primary(device, [&] { return next(device); });
}

CUresult primary_ctx_retain(Next<driver::cuDevicePrimaryCtxRetain> next, CUcontext* context,
                            CUdevice device) {
  Primary* primary = primary_of(device);
  const CUresult result =
      obtain_context(device, primary != nullptr && primary->retains == 0, next, context, device);
  if (result == CUDA_SUCCESS && primary != nullptr) {
    primary->handle = *context;
    if (++primary->retains == 1) count_live_contexts(1);
  }
  return result;
}

// Libraries retain and release beside other threads' work, so a release that is not the last stalls no one.
CUresult primary_ctx_release(Next<driver::cuDevicePrimaryCtxRelease_v2> next, CUdevice device) {
  Primary* primary = primary_of(device);
  std::optional<CUresult> result;
  int before = 0;
  if (primary != nullptr) {
    const std::scoped_lock lock(primary->releases);
    before = primary->retains > 0 ? primary->retains-- : 0;
    if (before > 1) {
      result = next(device);
      // Something may have released the others unseen.
      const Context* context = find_context(primary->handle);
      if (context == nullptr || !context->was_reset()) return *result;
    }
  }
  const CUresult released = closing_primary(device, [&] { return result ? *result : next(device); });
  // Only now have its kernels ended.
  if (before == 1) count_live_contexts(-1);
  return released;
}

CUresult green_ctx_destroy(Next<driver::cuGreenCtxDestroy> next, CUgreenCtx green) {
  const CUresult destroyed = closing(may_be_primary, [&] { return next(green); }, was_reset);
  if (destroyed == CUDA_SUCCESS) count_live_contexts(-1);
  return destroyed;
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
