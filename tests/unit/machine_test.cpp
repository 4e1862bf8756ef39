// What cupool reads of the machine, from a made-up /proc and /sys.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "shim/base/cores.h"
#include "shim/base/host_memory.h"
#include "tests/unit/catch.h"

using namespace cupool;

namespace {

namespace fs = std::filesystem;

struct Machine {
  Machine() { REQUIRE(mkdtemp(root.data()) != nullptr); }
  ~Machine() { fs::remove_all(root); }
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;

  void write(const std::string& path, const char* text) const {
    fs::create_directories(fs::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  }

  std::string root = fs::temp_directory_path() / "cupool-XXXXXX";
};

}  // namespace

TEST_CASE_METHOD(Machine, "the host's capacity is the tightest of the machine and its control groups") {
  write("/proc/meminfo", "MemTotal:       8388608 kB\nMemAvailable:   1024 kB\n");
  write("/proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  write("/sys/fs/cgroup/job/step/memory.max", "max\n");
  CHECK(host_capacity(root) == 8 * kGiB);
  CHECK(host_available(root) == kMiB);
  write("/sys/fs/cgroup/job/memory.max", "2147483648\n");
  CHECK(host_capacity(root) == 2 * kGiB);
  write("/sys/fs/cgroup/memory/old/memory.limit_in_bytes", "1073741824\n");
  CHECK(host_capacity(root) == kGiB);
}

TEST_CASE_METHOD(Machine, "what a control group already uses is not available") {
  write("/proc/meminfo", "MemAvailable:   8388608 kB\n");
  write("/proc/self/cgroup", "0::/job\n");
  write("/sys/fs/cgroup/job/memory.max", "1000\n");
  write("/sys/fs/cgroup/job/memory.current", "900\n");
  write("/sys/fs/cgroup/job/memory.stat", "anon 700\ninactive_file 200\n");
  CHECK(host_available(root) == 300);
}

TEST_CASE_METHOD(Machine, "in version 1, the files that a group's children have cached make way too") {
  write("/proc/meminfo", "MemAvailable:   8388608 kB\n");
  write("/proc/self/cgroup", "4:memory:/job/step\n");
  write("/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
  write("/sys/fs/cgroup/memory/job/memory.usage_in_bytes", "990\n");
  write("/sys/fs/cgroup/memory/job/memory.stat", "inactive_file 0\ntotal_inactive_file 700\n");
  CHECK(host_available(root) == 710);
}

TEST_CASE_METHOD(Machine, "the tightest quota counts, in whole cores") {
  write("/proc/self/cgroup", "3:cpu,cpuacct:/old\n0::/job/step\n");
  write("/sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "-1\n");
  write("/sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
  CHECK(cores_in_quota(root) == CPU_SETSIZE);
  write("/sys/fs/cgroup/job/cpu.max", "450000 100000\n");
  CHECK(cores_in_quota(root) == 4);
  write("/sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "150000\n");
  CHECK(cores_in_quota(root) == 1);
}

TEST_CASE_METHOD(Machine, "a node's cores, and the idle ones") {
  write("/sys/devices/system/node/node1/cpulist", "2-4,9\n");
  const cpu_set_t cores = cores_of_node(1, root);
  CHECK((count_of(cores) == 4 && CPU_ISSET(4, &cores) && CPU_ISSET(9, &cores)));
  CHECK(count_of(cores_of_node(0, root)) == 0);
}
