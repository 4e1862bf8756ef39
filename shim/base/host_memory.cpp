#include "shim/base/host_memory.h"

#include <algorithm>

#include "shim/base/control_group.h"
#include "shim/base/files.h"

namespace cupool {
namespace {

// More than any machine has, and small enough to add to.
constexpr Bytes kUnknown = Bytes{1} << 50;

Bytes from_meminfo(const std::string& root, std::string_view label) {
  return number_in(read_small_file(root + "/proc/meminfo"), label).value_or(kUnknown / kKiB) * kKiB;
}

// Under its name in version 2, or else in version 1.
std::optional<Bytes> figure_of(const std::string& folder, const char* file, const char* older_file) {
  const std::optional<Bytes> figure = number_in(read_small_file(folder + file));
  return figure ? figure : number_in(read_small_file(folder + older_file));
}

Bytes limit_of(const std::string& folder) {
  return figure_of(folder, "memory.max", "memory.limit_in_bytes").value_or(kUnknown);
}

// Cached files that have not been used lately make way, so they do not count.
Bytes use_of(const std::string& folder) {
  const Bytes used = figure_of(folder, "memory.current", "memory.usage_in_bytes").value_or(0);
  const std::string statistics = read_small_file(folder + "memory.stat");
  // In version 1, the use includes the child groups, and only the first of these two does.
  const std::optional<Bytes> with_children = number_in(statistics, "total_inactive_file ");
  return beyond(used, with_children.value_or(number_in(statistics, "inactive_file ").value_or(0)));
}

}  // namespace

Bytes host_capacity(const std::string& root) {
  Bytes capacity = from_meminfo(root, "MemTotal:");
  for (const std::string& folder : group_folders(root, "memory"))
    capacity = std::min(capacity, limit_of(folder));
  return capacity;
}

Bytes host_available(const std::string& root) {
  Bytes available = from_meminfo(root, "MemAvailable:");
  for (const std::string& folder : group_folders(root, "memory")) {
    if (const Bytes limit = limit_of(folder); limit < kUnknown)
      available = std::min(available, beyond(limit, use_of(folder)));
  }
  return available;
}

}  // namespace cupool
