// Clears a small direct device block while its allocation waits.
//
// It uploads zeros, which waits neither for kernels nor for other processes. An upload can still get stuck
// behind one of the program's, and that may follow a kernel that waits for the thread that allocates. So
// every wait is bounded, and blocks that could not be cleared are set aside until the upload has finished.
#pragma once

#include <atomic>
#include <functional>
#include <vector>

#include "pool/base/held_locks.h"
#include "pool/reclaim/broker.h"
#include "shim/sync/private_stream.h"

namespace cupool {

// As a Cache, it holds the blocks that are set aside.
class DirectClearer final : public Cache {
 public:
  DirectClearer(Context& context, Broker& broker) : context_(context), broker_(broker), stream_(context) {}

  void settle(Effort effort) override;
  // The blocks go back as soon as they are settled.
  Bytes give_back(const Demand& /*demand*/) override { return 0; }
  std::optional<Bytes> releasable() override { return 0; }
  void tend(Nanoseconds /*now*/, bool /*crowded*/) override { poll(); }

  // Call before any clear is needed, since a full card may have no room for the stream.
  void prepare();
  // False if the block was not clear in time. `disown` has then been called, and the block is set aside.
  // With `is_last_resort`, it waits much longer.
  bool clear_or_set_aside(Range block, bool is_last_resort, const std::function<void()>& disown);

  // If a stuck clear has finished, gives the blocks that were set aside back to the driver.
  void poll() {
    if (stuck_.load(std::memory_order_relaxed)) poll_stuck_clear();
  }
  bool keeps_blocks() { return is_stuck() || needs_real_frees_.load(std::memory_order_relaxed); }
  // Without stream-ordered frees, the blocks need a real free. Call where a wait for the GPU does no harm.
  void make_real_frees();
  // The context has died.
  void forget();

 private:
  [[gnu::cold, gnu::noinline]] void poll_stuck_clear();
  bool is_stuck() {
    poll();
    return stuck_.load(std::memory_order_relaxed);
  }
  void make_real_frees_if_idle();

  Context& context_;
  Broker& broker_;
  PrivateStream stream_;
  std::atomic<bool> is_prepared_ = false;
  std::atomic<bool> stuck_ = false;
  std::atomic<bool> needs_real_frees_ = false;
  std::atomic<bool> waited_in_vain_ = false;
  Mutex turn_;  // Held to use the stream, and guards what follows.
  std::vector<Address> set_aside_;
};

}  // namespace cupool
