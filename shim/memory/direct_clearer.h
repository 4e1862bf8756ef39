// Clears a small direct device block while its allocation waits.
//
// It uploads zeros, which waits neither for kernels nor for other processes. An upload can still get stuck
// behind one of the program's, and that may follow a kernel that waits for the thread that allocates. So
// every wait is bounded, and blocks that could not be cleared are set aside until the upload has finished.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "shim/sync/private_stream.h"

namespace cupool {

class DirectClearer {
 public:
  explicit DirectClearer(Context& context) : context_(context), stream_(context) {}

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
  enum class Attempt : std::uint8_t { done, set_aside, ran_out };
  // Repeats an allocation whose block is set aside, or that runs out while others are. False if none of the
  // driver's places could be cleared in kLongestWaitForOthers.
  [[gnu::cold, gnu::noinline]] bool persist(const std::function<Attempt()>& attempt);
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
  bool give_blocks_back();

  Context& context_;
  PrivateStream stream_;
  std::atomic<bool> is_prepared_ = false;
  std::atomic<bool> stuck_ = false;
  std::atomic<bool> needs_real_frees_ = false;
  std::atomic<bool> waited_in_vain_ = false;
  std::mutex turn_;  // Held to use the stream, and guards what follows.
  std::vector<Address> set_aside_;
};

}  // namespace cupool
