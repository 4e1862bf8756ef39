#include "shim/base/cores.h"

#include <unistd.h>

#include <algorithm>

#include "shim/base/control_group.h"
#include "shim/base/files.h"

namespace cupool {

cpu_set_t cores_for_helpers(const cpu_set_t& node_cores) {
  cpu_set_t cores{};
  cpu_set_t others{};
  sched_getaffinity(0, sizeof(cores), &cores);
  sched_getaffinity(getpid(), sizeof(others), &others);
  CPU_OR(&cores, &cores, &others);
  CPU_AND(&others, &cores, &node_cores);
  return count_of(others) > 1 ? others : cores;
}

// The list reads like "0-7,16-23".
cpu_set_t cores_of_node(unsigned node, const std::string& root) {
  const std::string text =
      read_small_file(root + "/sys/devices/system/node/node" + std::to_string(node) + "/cpulist") + ',';
  cpu_set_t cores{};
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(rest.find(',') + 1)) {
    const std::string_view range = rest.substr(0, rest.find(','));
    const std::uint64_t first = number_in(range).value_or(CPU_SETSIZE);
    const std::uint64_t last = number_in(range, "-").value_or(first);
    for (std::uint64_t core = first; core <= last && core < CPU_SETSIZE; ++core) CPU_SET(core, &cores);
  }
  return cores;
}

unsigned cores_in_quota(const std::string& root) {
  std::uint64_t cores = CPU_SETSIZE;
  const auto allow = [&](std::optional<std::uint64_t> quota, std::optional<std::uint64_t> period) {
    if (quota && period.value_or(0) != 0) cores = std::min(cores, *quota / *period);
  };
  for (const std::string& folder : group_folders(root, "cpu")) {
    const std::string quota_and_period = read_small_file(folder + "cpu.max");
    allow(number_in(quota_and_period), number_in(quota_and_period, " "));
    allow(number_in(read_small_file(folder + "cpu.cfs_quota_us")),
          number_in(read_small_file(folder + "cpu.cfs_period_us")));
  }
  return static_cast<unsigned>(cores);
}

}  // namespace cupool
