// Which processor cores threads that help the calling thread may use.
#pragma once

#include <sched.h>

#include <string>

namespace cupool {

// Those of the caller and of the main thread, narrowed to the NUMA node if that leaves one for a helper.
cpu_set_t cores_for_helpers(const cpu_set_t& node_cores);
// `root` stands before /proc and /sys. Empty if the node is unknown.
cpu_set_t cores_of_node(unsigned node, const std::string& root = "");

// How many cores the control group's quota pays for.
unsigned cores_in_quota(const std::string& root = "");

inline unsigned count_of(const cpu_set_t& cores) { return static_cast<unsigned>(CPU_COUNT(&cores)); }

}  // namespace cupool
