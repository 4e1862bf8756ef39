#include "shim/serve/interrupted.h"

#include <utility>

#include "shim/base/postponed.h"
#include "shim/interpose/scopes.h"
#include "shim/life/trace_recorder.h"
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

// Seldom is it the pool's own lock that the interrupted call holds.
bool can_be_locked(CudaPool& pool) {
  // Another thread leaves the lock within this time, even if it has to wait for a core.
  constexpr std::chrono::milliseconds kPatience(100);
  return pool.pool().responsive(kPatience);
}

// The pool that has the block on record. For a direct block, that may be any pool that is locked.
CudaPool* pool_of_block(Address address) {
  if (CudaPool* pool = pool_holding(address); pool != nullptr || !DriverSource::any_direct_blocks())
    return pool;
  CUcontext owner = nullptr;
  driver::cuPointerGetAttribute(static_cast<void*>(&owner), CU_POINTER_ATTRIBUTE_CONTEXT, address);
  return find_pool([&](CudaPool& pool) {
    return owner != nullptr && pool.context().handle() == owner &&
           (!can_be_locked(pool) || pool.pool().describe(address).has_value());
  });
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

// Gives a device block back with its segment, if it has one to itself. No clear of that can be under way.
bool release_at_once(CudaPool& pool, Address address) {
  if (pool.traits().host_visible || pool.context().is_closing() || !can_be_locked(pool)) return false;
  const std::optional<BlockInfo> block = pool.pool().describe(address);
  if (!block || block->flags != 0 || block->size <= kLargestSmall || block->size != block->segment.size)
    return false;
  const Claim claim = pool.pool().begin_free(address);
  if (!claim) return false;
  if (!claim.direct) pool.pool().seal_segment_at(address);
  const Range segment = pool.pool().remove_with(claim);
  const RelaxedCapture relaxed;
  pool.source().forget(segment);
  pool.source().free_to_driver(segment);
  pool.cache().note_released(1, segment.size);
  postpone([&pool, serial = claim.serial] { trace_free(pool.identity(), serial, 0); });
  return true;
}

}  // namespace

// A stream may be gone by the time of the free, so a free on a stream becomes an ordinary one.
bool free_inside_a_lock(Symbol symbol, Address address) {
  CudaPool* pool = pool_of_block(address);
  if (pool == nullptr) return false;
  CUcontext owner = pool->context().handle();
  const bool pinned = symbol == Symbol::cuMemFreeHost;
  if (pinned || symbol == Symbol::cuMemFree_v2) wait_for(owner);
  if (symbol == Symbol::cuMemFree_v2 && release_at_once(*pool, address)) return true;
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
  Primary* primary = primary_of(device);
  if (primary == nullptr || (!is_reset && primary->retains != 1)) return postpone(std::move(hook));
  wait_for(primary->handle);
  postpone(std::move(hook));
  postpone([primary] { --primary->postponed_ends; });
  ++primary->postponed_ends;
}

bool finish_end_of_primary(CUdevice device) {
  const Primary* primary = primary_of(device);
  return primary == nullptr || primary->postponed_ends == 0 || hurry_postponed_calls();
}

bool finish_end_of_current_context() {
  CUdevice device = 0;
  const Primary* primary = driver::cuCtxGetDevice(&device) == CUDA_SUCCESS ? primary_of(device) : nullptr;
  return primary == nullptr || primary->handle != current_handle() || finish_end_of_primary(device);
}

bool every_pool_can_be_locked() {
  return find_pool([](CudaPool& pool) { return !can_be_locked(pool); }) == nullptr;
}

void empty_default_pools_without_locks() {
  DefaultPool::for_each([](DefaultPool& pool) { pool.empty_if_unprepared(); });
}

}  // namespace cupool
