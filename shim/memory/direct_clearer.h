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

  // Call early. A card that is full may have no room for what a clear needs.
  void prepare();
  // False if the block was not clear in time. `disown` has then been called, and the block is set aside.
  bool clear_or_set_aside(Range block, std::chrono::nanoseconds patience,
                          const std::function<void()>& disown);

  // If a stuck clear has finished, this also gives the blocks that were set aside back to the driver.
  bool is_stuck() { return stuck_.load(std::memory_order_relaxed) && is_still_stuck(); }
  // Waits for a stuck clear, which may only be late. False if it is still stuck after
  // kLongestWaitForOthers, and from then on at once until that clear has finished.
  [[gnu::cold, gnu::noinline]] bool gets_going();
  // Call when the program's own free has just waited for the GPU. On a device without stream-ordered frees,
  // that is the only time at which blocks can go back without holding the program up.
  void free_after_wait();
  // The context has died.
  void forget();

 private:
  [[gnu::cold, gnu::noinline]] bool is_still_stuck();
  void notice_progress_by(Nanoseconds deadline);

  Context& context_;
  PrivateStream stream_;
  std::atomic<bool> prepared_ = false;
  std::atomic<bool> stuck_ = false;
  std::atomic<bool> needs_real_frees_ = false;
  std::mutex turn_;  // Held to use the stream, and guards what follows.
  bool waited_in_vain_ = false;
  std::vector<Address> set_aside_;
};

}  // namespace cupool
