// What cupool keeps for one CUDA context. A green context shares its device's primary context.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "shim/memory/barrier.h"
#include "shim/memory/device_pool.h"
#include "shim/memory/pinned_pool.h"

namespace cupool {

// What the contexts of one device share.
struct Device {
  int ordinal = 0;
  Budget budget;
  Bytes pitch_alignment = 0;
  std::atomic<Context*> preallocated_in = nullptr;
};

// Never destroyed: when its context dies it is emptied, and the device's next context takes it over.
class Context {
 public:
  // Keeps the context from being destroyed while a thread that may not be using it calls the driver.
  class Use {
   public:
    Use(Context& context, bool wait_out_closing);
    ~Use() { --context_.users_; }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    explicit operator bool() const { return alive_; }

   private:
    Context& context_;
    bool alive_ = false;
  };

  Context(Device& device, Context* next);

  void open(CUcontext handle);
  // These two bracket a call that may destroy the context.
  void begin_closing();
  void end_closing(bool died);
  // Says whether it had to wait, in which case the context may be gone.
  bool wait_out_closing() const {
    return closing_.load(std::memory_order_acquire) != 0 && wait_for_closers();
  }
  [[nodiscard]] bool vacant() const { return handle() == nullptr && closing_.load() == 0; }
  // Asks the driver whether a primary context has been reset.
  [[nodiscard]] bool was_reset() const;

  [[nodiscard]] CUcontext handle() const { return handle_.load(std::memory_order_acquire); }
  [[nodiscard]] Context* next() const { return next_; }
  [[nodiscard]] Device& device() const { return device_; }
  Barrier& barrier() { return barrier_; }
  DevicePool& device_pool() { return device_pool_; }
  // The pool for these flags on the caller's NUMA node.
  PinnedPool& pinned_pool(unsigned flags);
  bool take_device_preallocation();

  // CUPOOL_FREE, unless a fence no longer covers everyone who can reach the memory.
  [[nodiscard]] FreeMode free_mode() const { return free_mode_.load(); }
  [[nodiscard]] const char* wait_reason() const { return wait_reason_.load(); }
  void require_real_waits(const char* reason);

  // `peer` can, or can no longer, reach this context's memory.
  void set_peer(Context& peer, bool has_access);
  void for_each_peer(const std::function<void(Barrier&)>& visit);
  Nanoseconds wait_for_peers() {
    return has_peers_.load(std::memory_order_relaxed) ? wait_for_each_peer() : 0;
  }

 private:
  bool wait_for_closers() const;
  Nanoseconds wait_for_each_peer();

  std::atomic<CUcontext> handle_ = nullptr;
  std::atomic<unsigned> closing_ = 0;
  std::atomic<FreeMode> free_mode_ = FreeMode::wait;
  std::atomic<bool> has_peers_ = false;
  std::atomic<PinnedPool*> pinned_pools_ = nullptr;
  Context* const next_;
  Device& device_;
  std::atomic<unsigned long long> driver_id_ = 0;
  std::atomic<const char*> wait_reason_ = nullptr;
  std::mutex mutex_;  // For new pinned pools and for peers_.
  std::vector<Context*> peers_;
  std::atomic<unsigned> users_ = 0;
  Barrier barrier_;
  DevicePool device_pool_;
};

}  // namespace cupool
