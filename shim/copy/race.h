// Chooses between staging and the driver by timing both on the program's own copies.
#pragma once

#include <algorithm>

#include "config/settings.h"
#include "pool/base/clock.h"

namespace cupool {

enum class Route : std::uint8_t { driver, staged };

// One race is run for each class of similar copies. It takes no lock.
class Race {
 public:
  struct Choice {
    Route route = Route::driver;
    bool timed = false;
  };

  // The leader gets the copy, except that the other is tried again now and then. Untimed copies cost nothing.
  // A trial takes `trial_length` copies, for those that reach their speed only once the helpers are awake or
  // the driver's buffer is back in the cache.
  Choice choose(Bytes bytes, bool fresh_pages, unsigned trial_length = 1) {
    if (left_of_trial_ != 0) return --left_of_trial_, Choice{on_trial_, true};
    // Staging that is slow enough to lose is put to the test at once.
    const double drivers_best = fresh_pages ? kDriversBestOnFreshPages : kDriversBest;
    if (driver_speed_ == 0 && staged_speed_ != 0 && staged_speed_ < drivers_best)
      return begin_trial(Route::driver, trial_length);

    const Route leader = ahead();
    const Route other = leader == Route::staged ? Route::driver : Route::staged;
    // With a close race or no figure yet, a trial is taken to cost half a copy.
    const double trial_cost =
        speed_of(other) == 0 ? 0.5 : std::max(0.5, speed_of(leader) / speed_of(other) - 1);
    bytes_since_trial_ += static_cast<double>(bytes);
    if (bytes_since_trial_ * kShareForTrials >= trial_cost * static_cast<double>(bytes * trial_length)) {
      bytes_since_trial_ = 0;
      return begin_trial(other, trial_length);
    }
    return {leader, leader == Route::staged || ++driver_copies_ % kDriverCopiesPerTiming == 1};
  }

  void note(Route route, Bytes bytes, Nanoseconds time) {
    double& speed = route == Route::staged ? staged_speed_ : driver_speed_;
    const double seen = static_cast<double>(bytes) / static_cast<double>(std::max<Nanoseconds>(time, 1));
    // Disturbances only slow a copy, and the loser's next trial is far off, so a better one counts in full.
    const bool recovers = route != ahead() && seen > speed;
    speed = speed == 0 || recovers ? seen : speed + (seen - speed) * kWeightOfNewest;
  }

 private:
  // In bytes per nanosecond: about the most that the driver's one thread reaches.
  static constexpr double kDriversBest = 15;
  static constexpr double kDriversBestOnFreshPages = 3;
  // What trying the slower way may add to the time of the copies.
  static constexpr double kShareForTrials = 0.02;
  // One disturbed copy does not overturn a clear lead, and a few in a row do.
  static constexpr double kWeightOfNewest = 0.3;
  // Staging takes cores from the program, so it has to win by more than noise.
  static constexpr double kLeadNeeded = 1.1;
  // Timing a copy means waiting for its stream first, which adds microseconds.
  static constexpr std::uint64_t kDriverCopiesPerTiming = 32;

  Choice begin_trial(Route route, unsigned length) {
    on_trial_ = route;
    left_of_trial_ = length - 1;
    return {route, true};
  }
  [[nodiscard]] double speed_of(Route route) const {
    return route == Route::staged ? staged_speed_ : driver_speed_;
  }
  [[nodiscard]] Route ahead() const {
    return staged_speed_ == 0 || staged_speed_ > driver_speed_ * kLeadNeeded ? Route::staged : Route::driver;
  }

  // In bytes per nanosecond; 0 until measured.
  double staged_speed_ = 0;
  double driver_speed_ = 0;
  double bytes_since_trial_ = 0;
  Route on_trial_ = Route::driver;
  unsigned left_of_trial_ = 0;
  std::uint64_t driver_copies_ = 0;
};

}  // namespace cupool
