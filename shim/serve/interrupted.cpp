#include "shim/serve/interrupted.h"

#include <utility>

#include "shim/base/postponed.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/pools.h"
#include "shim/serve/free.h"
#include "shim/sync/captures.h"
#include "shim/sync/contexts.h"
#include "shim/sync/primaries.h"

namespace cupool {
namespace {

// The interrupted call may be the very one that destroys a context. That ends its blocks and streams, whose
// addresses may then be reused, so a postponed call must not use them afterwards.
class Lifetime {
 public:
  // Unlike find_context(), this does not wait for a context that is closing.
  explicit Lifetime(CUcontext handle) {
    for_each_context([&](const Context& context) {
      if (handle != nullptr && context.handle() == handle) context_ = &context;
    });
    if (context_ != nullptr) life_ = context_->life();
  }
  [[nodiscard]] bool has_ended() const {
    return context_ != nullptr && (context_->handle() == nullptr || context_->life() != life_);
  }

 private:
  const Context* context_ = nullptr;
  unsigned life_ = 0;
};

// Null for an address that cupool has no record of.
CUcontext owner_of_block(Address address) {
  if (auto* pool = static_cast<CudaPool*>(address_map.owner_of(address))) return pool->context().handle();
  // Looking for a direct block would take a lock, so any block that the driver knows may be one.
  CUcontext owner = nullptr;
  if (DriverSource::any_direct_blocks())
    driver::cuPointerGetAttribute(static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT, address);
  return owner;
}

// A synchronization would break another thread's graph capture.
void wait_for(CUcontext context) {
  if (capture_possible()) {
    wait_through_real_free(context);
  } else {
    CurrentContext(context).call(driver::cuCtxSynchronize);
  }
}

void postpone_while_alive(CUcontext context, std::function<void()> call) {
  postpone([lifetime = Lifetime(context), call = std::move(call)] {
    if (!lifetime.has_ended()) call();
  });
}

}  // namespace

// A stream may be gone by the time of the free, so a free on a stream becomes an ordinary one.
bool postpone_free(Symbol symbol, Address address) {
  CUcontext owner = owner_of_block(address);
  if (owner == nullptr) return false;
  const bool pinned = symbol == Symbol::cuMemFreeHost;
  if (pinned || symbol == Symbol::cuMemFree_v2) wait_for(owner);
  postpone_while_alive(owner, [=] {
    const CurrentContext current(owner);
    const RelaxedCapture relaxed;
    free_block(address, pinned ? MemoryKind::pinned : MemoryKind::device, [pinned](Address block) {
      return pinned ? driver::cuMemFreeHost(as_pointer(block)) : driver::cuMemFree_v2(block);
    });
  });
  return true;
}

void postpone_end(CUstream stream, std::function<void()> hook) {
  postpone_while_alive(owner_of_stream(stream), std::move(hook));
}

void postpone_end(CUcontext context, std::function<void()> hook) {
  wait_for(context);
  // The driver's call pops a current context, and the interrupted call expects the one beneath it.
  CUcontext popped = nullptr;
  if (context == current_handle() && context != CurrentContext::pushed_by_cupool())
    driver::cuCtxPopCurrent_v2(&popped);
  postpone_while_alive(context, [popped, hook = std::move(hook)] {
    if (popped != nullptr) driver::cuCtxPushCurrent_v2(popped);
    hook();
  });
}

void postpone_end(CUgreenCtx /*green*/, std::function<void()> hook) { postpone(std::move(hook)); }

void postpone_end_of_primary(CUdevice device, bool is_reset, std::function<void()> hook) {
  const Primary* primary = primary_of(device);
  if (primary != nullptr && (is_reset || primary->retains == 1)) wait_for(primary->handle);
  postpone(std::move(hook));
}

void empty_default_pools_without_locks() {
  for_each_card([](CardCaches& card) { card.default_pool.empty_if_unprepared(); });
}

}  // namespace cupool
