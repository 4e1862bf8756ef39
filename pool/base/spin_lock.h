// The lock for short critical sections, and the annotations that let clang check its use.
#pragma once

#include <atomic>
#include <chrono>

#include "pool/base/held_locks.h"

#ifdef __clang__
#define CUPOOL_LOCKING(...) __attribute__((__VA_ARGS__))
#else
#define CUPOOL_LOCKING(...)
#endif
#define CUPOOL_GUARDED_BY(lock) CUPOOL_LOCKING(guarded_by(lock))
#define CUPOOL_REQUIRES(lock) CUPOOL_LOCKING(requires_capability(lock))

namespace cupool {

// Unlike the libc sleeps, never a cancellation point and never a change to errno.
void nap(std::chrono::microseconds time);

// Tells the core that this is a waiting loop.
inline void spin_once() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// Spins at first, then sleeps, so that a waiter cannot starve a holder that has lost its core.
class Backoff {
 public:
  [[gnu::noinline]] void wait();

 private:
  unsigned rounds_ = 0;
};

// A thread gets out of a lock within this time, even if it has lost its core on a busy machine.
inline constexpr std::chrono::milliseconds kLongestHold(2000);

// Unlocking is a plain store, which halves the cost of a pool hit against a futex lock.
class CUPOOL_LOCKING(capability("mutex")) SpinLock {
 public:
  bool try_lock() CUPOOL_LOCKING(try_acquire_capability(true)) {
    HeldLocks::add(1);
    if (!held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire))
      return true;
    HeldLocks::add(-1);
    return false;
  }
  void lock() CUPOOL_LOCKING(acquire_capability()) {
    HeldLocks::add(1);
    if (held_.exchange(true, std::memory_order_acquire)) lock_contended();
  }
  void unlock() CUPOOL_LOCKING(release_capability()) {
    held_.store(false, std::memory_order_release);
    HeldLocks::add(-1);
  }
  // False if the lock stays taken, as when a signal handler has interrupted its holder.
  bool responsive(std::chrono::milliseconds patience = kLongestHold);
  // How often a thread has had to wait. Only for the holder.
  [[nodiscard]] unsigned collisions() const { return collisions_; }
  void forget_collisions() { collisions_ = 0; }

 private:
  [[gnu::noinline]] void lock_contended() CUPOOL_LOCKING(no_thread_safety_analysis);

  std::atomic<bool> held_ = false;
  unsigned collisions_ = 0;
};

class CUPOOL_LOCKING(scoped_lockable) Locked {
 public:
  explicit Locked(SpinLock& lock) CUPOOL_LOCKING(acquire_capability(lock)) : lock_(lock) { lock.lock(); }
  ~Locked() CUPOOL_LOCKING(release_capability()) { lock_.unlock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  SpinLock& lock_;
};

}  // namespace cupool
