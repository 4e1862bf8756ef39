// Clears a small direct device block while its allocation waits.
//
// The clear can get stuck in a hardware queue that it shares with one of the program's kernels, and that
// kernel may be waiting for the thread that allocates. So every wait is bounded, and while one clear is
// stuck, no other is queued behind it.
#pragma once

#include <atomic>
#include <mutex>

#include "shim/sync/private_stream.h"

namespace cupool {

class DirectClearer {
 public:
  explicit DirectClearer(Context& context) : context_(context), stream_(context) {}

  [[nodiscard]] bool is_stuck() { return stuck_.load(std::memory_order_relaxed) && is_still_stuck(); }
  // Waits for a stuck clear, which on a shared card may only be late. False if it is still stuck after
  // kLongestWaitForOthers, and from then on at once until that clear has finished.
  [[gnu::cold, gnu::noinline]] bool gets_going();
  // These two need the context to be current.
  bool clears_within(Range block, std::chrono::nanoseconds patience);
  // Frees a block that was not cleared in time, behind any part of its clear that is still queued.
  void free_after_clear(Address block);
  // The context has died.
  void forget();

 private:
  [[gnu::cold, gnu::noinline]] bool is_still_stuck();
  void notice_progress_by(Nanoseconds deadline);

  Context& context_;
  PrivateStream stream_;
  std::mutex turn_;  // Held to use the stream. The pieces of several blocks at once could fill its queue.
  std::atomic<bool> stuck_ = false;
  bool waited_in_vain_ = false;
};

}  // namespace cupool
