#include "shim/sync/context.h"

#include <algorithm>
#include <cstring>

#include "pool/base/wait.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/interpose/driver.h"
#include "shim/sync/capture_search.h"
#include "shim/sync/captures.h"
#include "shim/sync/contexts.h"

namespace cupool {

Context::Use::Use(Context& context, bool wait_out_closing) : context_(context) {
  ++uses_on_this_thread;
  for (++context.users_; context.closing_.load() != 0; ++context.users_) {
    if (!wait_out_closing) return;
    --context.users_;
    context.wait_out_closing();
  }
  alive_ = context.handle() != nullptr;
}

void Context::open(CUcontext handle) {
  unsigned long long id = 0;
  driver::cuCtxGetId(handle, &id);
  driver_id_ = id;
  ++life_;
  zeros_ = nullptr;
  barrier_.attach(handle);
  wait_reason_ = nullptr;
  set_up_for_rdma_ = false;
  reached_ = 0;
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
  // To a signal handler on this thread, a closing context is as good as a lock.
  HeldLocks::add(1);
  ++closing_;
  closers_.lock();
  // A signal handler may have interrupted a use of this thread's, which then never ends. Others end in this
  // time.
  constexpr std::chrono::milliseconds kLongestUse(200);
  wait_until(uses_on_this_thread != 0 ? deadline_in(kLongestUse) : kNoDeadline,
             [this] { return users_.load() == 0; });
  barrier_.suspend();
}

void Context::end_closing(bool died) {
  CUcontext dead = died ? handle() : nullptr;
  barrier_.resume(dead != nullptr);
  if (dead != nullptr) {
    remove_captures_of(dead);
    forget_streams_of(dead);
    for_each_context([this](Context& other) {
      other.set_peer(*this, false);
      set_peer(other, false);
    });
    handle_ = nullptr;
  }
  closers_.unlock();
  --closing_;
  HeldLocks::add(-1);
}

bool Context::wait_for_closers() const {
  return wait_until(kNoDeadline, [this] { return !is_closing(); });
}

const void* Context::pinned_zeros() {
  const std::scoped_lock lock(making_zeros_);
  // A whole page, so that none of the program's pinned blocks gets a place beside it.
  if (void* page = nullptr; zeros_ == nullptr && driver::cuMemHostAlloc(&page, kPage, 0U) == CUDA_SUCCESS)
    zeros_ = std::memset(page, 0, kPage);
  return zeros_;
}

// A reset keeps the handle. The id tells the case where another thread has already retained it again.
bool Context::was_reset() const {
  unsigned version = 0;
  const CUresult state = driver::cuCtxGetApiVersion(handle(), &version);
  if (state == CUDA_ERROR_INVALID_CONTEXT || state == CUDA_ERROR_CONTEXT_IS_DESTROYED) return true;
  unsigned long long id = 0;
  return driver::cuCtxGetId(handle(), &id) == CUDA_SUCCESS && driver_id_ != 0 && id != driver_id_;
}

void Context::require_real_waits(const char* reason) {
  if (settings().free == FreeMode::wait || wait_reason_.load() != nullptr) return;
  free_mode_ = FreeMode::wait;
  // Blocks that were reused behind a fence may still be in use by earlier work.
  const Use use(*this, true);
  if (use && barrier_.has_fenced()) barrier_.wait();
  wait_reason_ = reason;
}

// Communication libraries set this flag before they register memory with a network card.
void Context::note_flags(unsigned flags) {
  if ((flags & CU_CTX_SYNC_MEMOPS) == 0) return;
  set_up_for_rdma_ = true;
  require_real_waits("the context was set up for RDMA");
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

bool Context::becomes_idle_with_its_peers(Nanoseconds deadline) {
  bool idle = barrier_.becomes_idle(deadline);
  for_each_peer([&](Barrier& peer) { idle = idle && peer.becomes_idle(deadline); });
  return idle;
}

// A peer's own errors are not this free's to report.
Nanoseconds Context::wait_for_each_peer() {
  Nanoseconds time = 0;
  for_each_peer([&](Barrier& peer) { time += peer.wait().time; });
  return time;
}

}  // namespace cupool
