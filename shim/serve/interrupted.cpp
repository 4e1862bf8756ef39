#include "shim/serve/interrupted.h"

#include <utility>

#include "shim/base/postponed.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/pools.h"
#include "shim/serve/free.h"
#include "shim/sync/contexts.h"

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

// A lower layer may carry out a call that is being forwarded to it through another call of the same kind.
bool is_forwarding(Detour kind) { return detour_for(detail::forwarding) == kind; }

// Null for an address that cupool has no record of.
CUcontext owner_of_block(Address address) {
  if (auto* pool = static_cast<CudaPool*>(address_map.owner_of(address))) return pool->context().handle();
  // Looking for a direct block would take a lock, so any block that the driver knows may be one.
  CUcontext owner = nullptr;
  if (DriverSource::any_direct_blocks() && !is_forwarding(Detour::free) &&
      !is_forwarding(Detour::free_on_stream))
    driver::cuPointerGetAttribute(static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT, address);
  return owner;
}

}  // namespace

bool postpone_free(Address address, std::function<void()> hook) {
  CUcontext owner = owner_of_block(address);
  if (owner == nullptr) return false;
  CurrentContext(owner).call(driver::cuCtxSynchronize);
  postpone([block = Lifetime(owner), hook = std::move(hook)] {
    if (!block.has_ended()) hook();
  });
  return true;
}

bool postpone_free_on_stream(Address address, CUstream stream, std::function<void()> hook) {
  CUcontext owner = owner_of_block(address);
  if (owner == nullptr) return false;
  CUcontext streams_owner = owner_of_stream(stream);
  postpone([=, block = Lifetime(owner), queue = Lifetime(streams_owner), hook = std::move(hook)] {
    if (block.has_ended()) return;
    if (queue.has_ended()) {
      free_block(address, MemoryKind::device, driver::cuMemFree_v2);
    } else {
      // A default stream is that of the current context.
      const CurrentContext current(streams_owner);
      hook();
    }
  });
  return true;
}

bool postpone_end_of_stream(CUstream stream, std::function<void()> hook) {
  if (is_forwarding(Detour::end_of_stream)) return false;
  postpone([queue = Lifetime(owner_of_stream(stream)), hook = std::move(hook)] {
    if (!queue.has_ended()) hook();
  });
  return true;
}

bool postpone_end_of_context(std::function<void()> hook) {
  if (is_forwarding(Detour::end_of_context)) return false;
  driver::cuCtxSynchronize();
  postpone(std::move(hook));
  return true;
}

}  // namespace cupool
