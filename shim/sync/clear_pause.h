// Pauses clearing on the GPU while it delays the program.
//
// On a card that other processes keep busy, a clear waits milliseconds for the context's time slice, and the
// next free waits for the clear. A program that has queued work of its own waits for that slice anyway, so
// only the other frees count.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "pool/base/clock.h"

namespace cupool {

class ClearPause {
 public:
  // `saving` is what the cleared memory would cost from the driver.
  void note_clears(std::chrono::nanoseconds saving) { saving_ += in_nanoseconds(saving); }

  // Call after a free's barrier, with Submission::generation() from before it and from after it.
  void note_barrier(std::uint64_t work_before, std::uint64_t work_after, Nanoseconds waited) {
    if (saving_.load(std::memory_order_relaxed) == 0 && work_before == work_finished_.load()) return;
    const Nanoseconds saving = saving_.exchange(0);
    const bool only_clears_ran = work_finished_.exchange(work_before) == work_after && saving != 0;
    if (only_clears_ran && waited > saving + in_nanoseconds(kShortestSlice))
      until_ = monotonic_now() + std::min(waited * kPausePerDelay, in_nanoseconds(kLongestPause));
  }

  // The value of Submission::generation() up to which the program's work is known to have finished.
  [[nodiscard]] std::uint64_t work_finished() const { return work_finished_.load(); }
  [[nodiscard]] bool is_on() const { return monotonic_now() < until_.load(std::memory_order_relaxed); }

 private:
  // A shorter delay is noise on the host.
  static constexpr std::chrono::microseconds kShortestSlice{500};
  // Trying again then costs 1% of the time.
  static constexpr Nanoseconds kPausePerDelay = 100;
  // For a process that was stopped in its wait.
  static constexpr std::chrono::seconds kLongestPause{5};

  std::atomic<Nanoseconds> saving_ = 0;  // Of the clears since the last barrier.
  std::atomic<std::uint64_t> work_finished_ = 0;
  std::atomic<Nanoseconds> until_ = 0;
};

}  // namespace cupool
