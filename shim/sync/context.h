// What cupool keeps for one CUDA context. A green context shares its device's primary context.
#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "config/settings.h"
#include "pool/base/held_locks.h"
#include "shim/base/board.h"
#include "shim/sync/barrier.h"
#include "shim/sync/clear_pause.h"

namespace cupool {

// What the driver says of a device.
struct Device {
  int ordinal = 0;
  Bytes capacity = 0;
  Bytes pitch_alignment = 0;
  Bytes bytes_per_microsecond = 0;  // The bandwidth of its memory.
  bool has_stream_ordered_frees = false;
  bool reads_pageable_memory = false;  // Through the host's own page tables, as on Grace Hopper.
  bool registers_host_memory = false;  // And kernels reach it at the host's own address.
  bool shares_managed_memory = false;  // The host may touch it while kernels run.
  Card card = 0;                       // 0 if the driver does not name it.

  // About what it takes to free this much device memory and to allocate it again. The driver clears it too.
  [[nodiscard]] std::chrono::microseconds time_to_replace(Bytes bytes) const {
    return std::chrono::microseconds(100 + 2 * bytes / bytes_per_microsecond);
  }
};

// Never destroyed: when its context dies it is emptied, and the device's next context takes it over.
class Context {
 public:
  // Keeps the context from being destroyed while a thread that may not be using it calls the driver.
  class Use {
   public:
    Use(Context& context, bool wait_out_closing);
    ~Use() {
      --context_.users_;
      --uses_on_this_thread;
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    explicit operator bool() const { return alive_; }

   private:
    Context& context_;
    bool alive_ = false;
  };

  Context(const Device& device, Context* next) : next_(next), device_(device) {}

  void open(CUcontext handle);
  // These two bracket a call that may destroy the context.
  void begin_closing();
  void end_closing(bool died);
  // Says whether it had to wait, in which case the context may be gone.
  bool wait_out_closing() const {
    return closing_.load(std::memory_order_acquire) != 0 && wait_for_closers();
  }
  [[nodiscard]] bool is_closing() const { return closing_.load() != 0; }
  [[nodiscard]] bool vacant() const { return handle() == nullptr && !is_closing(); }
  // Asks the driver whether a primary context has been reset.
  [[nodiscard]] bool was_reset() const;

  [[nodiscard]] CUcontext handle() const { return handle_.load(std::memory_order_acquire); }
  // Counts the contexts that this has stood for. The handle stays the same through a reset.
  [[nodiscard]] unsigned life() const { return life_.load(); }
  [[nodiscard]] Context* next() const { return next_; }
  [[nodiscard]] const Device& device() const { return device_; }
  Barrier& barrier() { return barrier_; }
  ClearPause& clear_pause() { return clear_pause_; }
  // A pinned page to upload zeros from, or null. The context must be current.
  const void* pinned_zeros();

  // CUPOOL_FREE, unless a fence no longer covers everyone who can reach the memory.
  [[nodiscard]] FreeMode free_mode() const { return free_mode_.load(); }
  [[nodiscard]] const char* wait_reason() const { return wait_reason_.load(); }
  void require_real_waits(const char* reason);
  // Takes the CU_CTX_ flags.
  void note_flags(unsigned flags);
  // Any block may then be registered with a network card, with no call that says so.
  [[nodiscard]] bool set_up_for_rdma() const { return set_up_for_rdma_.load(); }

  // `peer` can, or can no longer, reach this context's memory.
  void set_peer(Context& peer, bool has_access);
  // The devices whose memory this context has been given access to as a whole. Beyond 64, they share bits.
  void note_reach(int ordinal) { reached_ |= bit_of(ordinal); }
  [[nodiscard]] bool reaches(int ordinal) const { return (reached_ & bit_of(ordinal)) != 0; }
  void for_each_peer(const std::function<void(Barrier&)>& visit);
  [[nodiscard]] bool has_peers() const { return has_peers_.load(std::memory_order_relaxed); }
  bool becomes_idle_with_its_peers(Nanoseconds deadline);
  Nanoseconds wait_for_peers() { return has_peers() ? wait_for_each_peer() : 0; }

 private:
  static std::uint64_t bit_of(int ordinal) { return std::uint64_t{1} << (ordinal % 64); }
  [[gnu::noinline]] bool wait_for_closers() const;
  [[gnu::noinline]] Nanoseconds wait_for_each_peer();

  static inline constinit thread_local unsigned uses_on_this_thread = 0;

  std::atomic<CUcontext> handle_ = nullptr;
  std::atomic<unsigned> closing_ = 0;
  std::atomic<FreeMode> free_mode_ = FreeMode::wait;
  std::atomic<bool> has_peers_ = false;
  std::atomic<bool> set_up_for_rdma_ = false;
  std::atomic<std::uint64_t> reached_ = 0;
  Context* const next_;
  const Device& device_;
  std::atomic<unsigned long long> driver_id_ = 0;
  std::atomic<const char*> wait_reason_ = nullptr;
  Mutex closers_;  // Held between begin_closing() and end_closing(), which go through contexts in one order.
  Mutex mutex_;    // For peers_.
  std::vector<Context*> peers_;
  Mutex making_zeros_;
  std::atomic<void*> zeros_ = nullptr;
  std::atomic<unsigned> users_ = 0;
  std::atomic<unsigned> life_ = 0;
  ClearPause clear_pause_;
  Barrier barrier_;
};

}  // namespace cupool
