// Whether reusing managed blocks saves more page faults than it causes.
//
// A reused block has its pages where its last user left them. If the host and the device take turns on it,
// the driver moves dead bytes to and fro, and soon throttles them as thrashing. Each move to the host is a
// major fault of the process. So allocations earn what a reuse saves, and those faults are charged against
// that.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "config/settings.h"

namespace cupool {

// It takes no lock.
class FaultBalance {
 public:
  // Call for each allocation. `count_faults` gives the process's major faults so far, and is called seldom.
  template <typename CountFaults>
  bool admits(Bytes bytes, CountFaults count_faults) {
    if (earned_ >= kWindow) settle(count_faults());
    if (balance_ < 0) {
      balance_ += saving_of(bytes) * kShareForTrials;
      return false;
    }
    if (earned_ == 0) faults_before_ = count_faults();
    earned_ += saving_of(bytes);
    return true;
  }

  // For a cost of reuse that the process's major faults do not show.
  void charge(double faults) { charged_ += faults; }

 private:
  // Amounts are in faults, each of which takes about 100 microseconds. A window is long enough that reading a
  // scalar result now and then leaves it a gain.
  static constexpr double kWindow = 8;
  // Reading a large result faults hundreds of times, through no fault of the window's blocks.
  static constexpr double kMostLost = 24;
  // So that one such window ends nothing, even at the start.
  static constexpr double kFirstBalance = 32;
  // A program that changes its ways is noticed within a dozen windows.
  static constexpr double kMostSaved = 256;
  // A debt is paid off this slowly, which keeps the trials that follow to about 1% of the time.
  static constexpr double kShareForTrials = 1.0 / 64;

  // Bare, a block costs about one fault's time, and two more for every 3 MiB that the device touches.
  static double saving_of(Bytes bytes) {
    return 1 + static_cast<double>(bytes) / static_cast<double>(3 * kMiB) * 2;
  }

  void settle(std::uint64_t faults) {
    const double gain = earned_ - static_cast<double>(faults - faults_before_) - std::exchange(charged_, 0);
    balance_ = std::min(balance_ + std::max(gain, -kMostLost), kMostSaved);
    earned_ = 0;
  }

  double balance_ = kFirstBalance;
  double earned_ = 0;
  double charged_ = 0;
  std::uint64_t faults_before_ = 0;
};

}  // namespace cupool
