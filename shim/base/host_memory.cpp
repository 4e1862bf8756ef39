#include "shim/base/host_memory.h"

#include <algorithm>
#include <charconv>

#include "config/text.h"
#include "shim/base/files.h"

namespace cupool {
namespace {

constexpr Bytes kUnknown = Bytes{1} << 50;

// The rest of the line that follows `label`.
std::string_view after(std::string_view text, std::string_view label) {
  const std::size_t at = text.find(label);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + label.size());
  return unwrap(text.substr(0, text.find('\n')));
}

Bytes number_in(std::string_view text, Bytes unit = 1) {
  Bytes value = 0;
  return std::from_chars(text.begin(), text.end(), value).ec == std::errc() ? value * unit : kUnknown;
}

// The tightest limit of the group and its ancestors.
Bytes group_limit(const std::string& mount, std::string_view group, const char* file) {
  Bytes limit = kUnknown;
  while (true) {
    limit = std::min(limit, number_in(read_small_file(mount + std::string(group) + file)));
    const std::size_t slash = group.rfind('/');
    if (slash == std::string_view::npos) return limit;
    group = group.substr(0, slash);
  }
}

Bytes within_group(const std::string& root, std::string_view meminfo_label) {
  const std::string groups = '\n' + read_small_file(root + "/proc/self/cgroup");
  return std::min(
      {number_in(after(read_small_file(root + "/proc/meminfo"), meminfo_label), kKiB),
       group_limit(root + "/sys/fs/cgroup", after(groups, "\n0::"), "/memory.max"),
       group_limit(root + "/sys/fs/cgroup/memory", after(groups, ":memory:"), "/memory.limit_in_bytes")});
}

}  // namespace

Bytes host_capacity(const std::string& root) { return within_group(root, "MemTotal:"); }
Bytes host_available(const std::string& root) { return within_group(root, "MemAvailable:"); }

}  // namespace cupool
