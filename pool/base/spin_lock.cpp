#include "pool/base/spin_lock.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "pool/base/wait.h"

namespace cupool {

void nap(std::chrono::microseconds time) {
  const int saved = errno;
  const timespec length{time.count() / 1'000'000, time.count() % 1'000'000 * 1000};
  syscall(SYS_nanosleep, &length, nullptr);
  errno = saved;
}

void Backoff::wait() {
  constexpr unsigned kSpinRounds = 48;
  constexpr unsigned kLongestSpin = 6;
  if (++rounds_ > kSpinRounds) return nap(std::chrono::microseconds(20));
  for (unsigned spins = 1U << std::min(rounds_, kLongestSpin); spins != 0; --spins) spin_once();
}

bool SpinLock::responsive(std::chrono::milliseconds patience) {
  return wait_until(HeldLocks::deadline(patience), [this] { return !held_.load(); });
}

void SpinLock::lock_contended() {
  Backoff backoff;
  do {
    backoff.wait();
  } while (held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire));
  ++collisions_;
}

}  // namespace cupool
