#include "shim/memory/context.h"

#include <sched.h>

#include <algorithm>

#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/interpose/driver.h"
#include "shim/memory/captures.h"
#include "shim/memory/contexts.h"
#include "shim/memory/sync_memops.h"

namespace cupool {

Context::Use::Use(Context& context, bool wait_out_closing) : context_(context) {
  for (++context.users_; context.closing_.load() != 0; ++context.users_) {
    if (!wait_out_closing) return;
    --context.users_;
    context.wait_out_closing();
  }
  alive_ = context.handle() != nullptr;
}

Context::Context(Device& device, Context* next)
    : next_(next), device_(device), device_pool_(*this, {MemoryKind::device, device.ordinal}, device.budget) {
  device_pool_.publish();
}

void Context::open(CUcontext handle) {
  unsigned long long id = 0;
  driver::cuCtxGetId(handle, &id);
  driver_id_ = id;
  barrier_.attach(handle);
  wait_reason_ = nullptr;
  free_mode_ = settings().free;
  if (settings().free != FreeMode::wait && !Barrier::has_context_events()) {
    static constinit WarnOnce warn;
    warn("CUPOOL_FREE needs a driver for CUDA 12.5 or later; frees will wait");
    free_mode_ = FreeMode::wait;
    wait_reason_ = "the driver has no context events";
  }
  handle_.store(handle, std::memory_order_release);
}

void Context::begin_closing() {
  ++closing_;
  for (Backoff backoff; users_.load() != 0;) backoff.wait();
  barrier_.suspend();
}

void Context::end_closing(bool died) {
  CUcontext dead = died ? handle() : nullptr;
  barrier_.resume(dead != nullptr);
  if (dead != nullptr) {
    remove_captures_of(dead);
    for_each_pool([this](CudaPool& pool) {
      if (&pool.context() != this) return;
      forget_sync_memops(pool);
      pool.forget_all();
    });
    for_each_context([this](Context& other) {
      other.set_peer(*this, false);
      set_peer(other, false);
    });
    Context* self = this;
    device_.preallocated_in.compare_exchange_strong(self, nullptr);
    handle_ = nullptr;
  }
  --closing_;
}

bool Context::wait_for_closers() const {
  for (Backoff backoff; closing_.load() != 0;) backoff.wait();
  return true;
}

// A reset keeps the handle. The id tells the case where another thread has already retained it again.
bool Context::was_reset() const {
  unsigned version = 0;
  const CUresult state = driver::cuCtxGetApiVersion(handle(), &version);
  if (state == CUDA_ERROR_INVALID_CONTEXT || state == CUDA_ERROR_CONTEXT_IS_DESTROYED) return true;
  unsigned long long id = 0;
  return driver::cuCtxGetId(handle(), &id) == CUDA_SUCCESS && driver_id_ != 0 && id != driver_id_;
}

PinnedPool& Context::pinned_pool(unsigned flags) {
  unsigned core = 0;
  unsigned node = 0;
  getcpu(&core, &node);
  const auto find = [&]() -> PinnedPool* {
    PinnedPool* pool = pinned_pools_.load(std::memory_order_acquire);
    while (pool != nullptr && (pool->identity().host_flags != flags || pool->identity().numa_node != node)) {
      pool = pool->sibling();
    }
    return pool;
  };
  if (PinnedPool* pool = find()) return *pool;
  Budget& budget = pinned_budget();
  const std::scoped_lock lock(mutex_);
  if (PinnedPool* pool = find()) return *pool;
  auto* pool =
      new PinnedPool(*this, {MemoryKind::pinned, device_.ordinal, flags, node}, budget, pinned_pools_);
  pool->publish();
  pinned_pools_.store(pool, std::memory_order_release);
  return *pool;
}

bool Context::take_device_preallocation() {
  Context* none = nullptr;
  return device_.preallocated_in.compare_exchange_strong(none, this);
}

void Context::require_real_waits(const char* reason) {
  if (settings().free == FreeMode::wait || wait_reason_.load() != nullptr) return;
  free_mode_ = FreeMode::wait;
  // Blocks that were reused behind a fence may still be in use by earlier work.
  const Use use(*this, true);
  if (use && device_pool_.pool().counters().frees != 0) barrier_.wait();
  wait_reason_ = reason;
}

void Context::set_peer(Context& peer, bool has_access) {
  const std::scoped_lock lock(mutex_);
  std::erase(peers_, &peer);
  if (has_access) peers_.push_back(&peer);
  has_peers_ = !peers_.empty();
}

void Context::for_each_peer(const std::function<void(Barrier&)>& visit) {
  if (!has_peers_.load()) return;
  for_each_context([&](Context& other) {
    {
      const std::scoped_lock lock(mutex_);
      if (std::ranges::find(peers_, &other) == peers_.end()) return;
    }
    // Waiting out a closing could deadlock while this context is in use, and a closing context is idle.
    const Use use(other, false);
    if (use) visit(other.barrier());
  });
}

// A peer's own errors are not this free's to report.
Nanoseconds Context::wait_for_each_peer() {
  Nanoseconds time = 0;
  for_each_peer([&](Barrier& peer) { time += peer.wait().time; });
  return time;
}

}  // namespace cupool
