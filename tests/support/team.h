// Threads that spin between parallel regions, as an OpenMP team does. With the caller, they fill the cores.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

// One thread for each core, up to the number that a staged copy uses.
inline int team_size() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  return std::min(CPU_COUNT(&cores), 16);
}

class Team {
 public:
  Team() {
    for (std::jthread& member : members_) {
      member = std::jthread([this](const std::stop_token& stop) {
        for (int done = 0; !stop.stop_requested();) {
          if (done == regions_) continue;
          compute();
          ++done;
          --working_;
        }
      });
    }
  }

  void run_region() {
    working_ = static_cast<int>(members_.size());
    ++regions_;
    compute();
    while (working_ != 0) {
    }
  }

 private:
  // About 100 microseconds. It is work and not a wait, so that a thread which loses its core ends later.
  static void compute() {
    volatile std::uint64_t state = 1;
    for (int round = 0; round < 40'000; ++round) state = state * state + 3;
  }

  std::atomic<int> regions_ = 0;
  std::atomic<int> working_ = 0;
  std::vector<std::jthread> members_ = std::vector<std::jthread>(static_cast<std::size_t>(team_size() - 1));
};
