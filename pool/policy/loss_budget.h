// The time that cupool may lose on guesses about managed memory.
//
// A prefetch is a guess, since a kernel may use only one page of the block that it is given. So each is
// charged the time that it loses if the guess is wrong, and the budget grows with the time that the process
// has run. Even a program for which every guess is wrong then loses only a fixed share of its run.
#pragma once

#include <algorithm>
#include <atomic>

#include "pool/base/clock.h"
#include "pool/base/raise_to.h"

namespace cupool {

class LossBudget {
 public:
  using Time = std::chrono::nanoseconds;

  // Negative after something has cost more than was planned.
  Time balance(Nanoseconds uptime) {
    const auto earned = static_cast<Time::rep>(uptime / 100 * kPercentOfRun);
    raise_to(spent_, earned - kMostSaved.count());
    return Time(earned - spent_);
  }
  void charge(Time time) { spent_ += time.count(); }
  // For a guess that has turned out to be right.
  void refund(Time time) { spent_ -= time.count(); }

 private:
  // The worst program keeps nine tenths of its speed, with some room for costs that were estimated too low.
  static constexpr Nanoseconds kPercentOfRun = 8;
  // A long run must not pay for one long stall.
  static constexpr Time kMostSaved = std::chrono::milliseconds(250);

  std::atomic<Time::rep> spent_ = 0;
};

}  // namespace cupool
