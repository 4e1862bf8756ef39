// The awkward loads: programs on which a cache could do worse than the bare driver.
#pragma once

#include <functional>
#include <string>
#include <vector>

struct Load {
  std::string name;
  // Makes a Trial, and ends with its report().
  std::function<void()> run;
  // The variables of cupool that the load is about, each as NAME=VALUE. The bare driver ignores them.
  std::vector<std::string> settings;
  // The simulated driver cannot run it, mostly for lack of a call or a kernel.
  bool needs_gpu = false;
};
using Loads = std::vector<Load>;

// How often a load allocates and frees its memory first. A cache may treat a one-off peak and a loop
// differently.
inline constexpr int kOneOff = 1;
inline constexpr int kLoop = 3;

// Idle release comes long before its default of 10 s, and the wait leaves it time to notice and to finish.
inline constexpr const char* kEarlyIdleRelease = "CUPOOL_IDLE_RELEASE=200ms";
inline constexpr int kIdleWaitMs = 500;

Loads capacity_loads();
Loads capture_loads();
Loads copy_loads();
Loads growth_loads();
Loads guest_loads();
Loads neighbour_loads();
Loads release_loads();
Loads sharing_loads();

// The second process of the neighbour loads.
inline constexpr const char* kNeighbourArgument = "--neighbour";
void serve_as_neighbour();
