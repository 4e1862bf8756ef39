// Counts the locks that each thread holds. A signal handler, or the exit that it calls, can enter cupool on a
// thread that it has interrupted inside a lock, and must then not wait for that lock.
#pragma once

#include <atomic>
#include <mutex>

#include "pool/base/clock.h"

namespace cupool {

class HeldLocks {
 public:
  // Call before taking a lock, and after giving it up.
  static void add(int change) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    held += change;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  static bool any_on_this_thread() { return held != 0; }

  // Call as the process exits. A lock that the exiting thread holds will never be free again.
  static void note_exit() { abandoned = abandoned || any_on_this_thread(); }
  // The end of a wait for something that may need a lock.
  static Nanoseconds deadline(std::chrono::milliseconds patience) {
    // A thread that is not stuck at the abandoned lock gets on within this time.
    constexpr std::chrono::milliseconds kBesideAnAbandonedLock(100);
    return deadline_in(abandoned ? kBesideAnAbandonedLock : patience);
  }

 private:
  static inline constinit thread_local int held = 0;
  static inline constinit std::atomic<bool> abandoned = false;
};

// A std::mutex that is counted.
class Mutex {
 public:
  void lock() {
    HeldLocks::add(1);
    mutex_.lock();
  }
  bool try_lock() {
    HeldLocks::add(1);
    if (mutex_.try_lock()) return true;
    HeldLocks::add(-1);
    return false;
  }
  void unlock() {
    mutex_.unlock();
    HeldLocks::add(-1);
  }

 private:
  std::mutex mutex_;
};

}  // namespace cupool
