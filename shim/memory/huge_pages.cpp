#include "shim/memory/huge_pages.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "shim/base/files.h"
#include "shim/base/host_memory.h"
#include "shim/base/log.h"
#include "shim/base/worker.h"

namespace cupool {
namespace {

constexpr unsigned kMostHelpers = 15;
constexpr Bytes kBytesPerHelper = 16 * kMiB;
constexpr Bytes kSmallestHostPage = 4 * kKiB;
constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack.

struct Toucher {
  volatile char* base = nullptr;
  Bytes size = 0;
  std::atomic<Bytes> next = 0;

  // Plain stores scale with threads, where madvise() makes them share a lock. Every small page gets one,
  // since the kernel may have no huge page to give.
  static void* run(void* argument) {
    auto& self = *static_cast<Toucher*>(argument);
    for (Bytes page = 0; (page = self.next.fetch_add(kPage)) < self.size;) {
      for (Bytes at = page; at < page + kPage; at += kSmallestHostPage) self.base[at] = 0;
    }
    return nullptr;
  }
};

bool touch_in_parallel(char* base, Bytes size) {
  // This fails before Linux 5.14, which rules out the kernels where a fork could leave the GPU with a stale
  // copy of a private page.
  if (madvise(base, kPage, kPopulateWrite) != 0) return false;
  cpu_set_t cores;
  const Bytes core_count =
      sched_getaffinity(0, sizeof(cores), &cores) == 0 ? static_cast<Bytes>(CPU_COUNT(&cores)) : 1;
  const auto helper_count = std::min<Bytes>({kMostHelpers, core_count - 1, size / kBytesPerHelper});
  Toucher toucher{base, size};
  std::array<std::optional<pthread_t>, kMostHelpers> helpers;
  for (Bytes at = 0; at < helper_count; ++at) helpers.at(at) = start_quiet_thread(&Toucher::run, &toucher);
  Toucher::run(&toucher);
  for (const std::optional<pthread_t>& helper : helpers) {
    if (helper) pthread_join(*helper, nullptr);
  }
  return true;
}

bool huge_pages_suit(Bytes size) {
  try {
    const std::string modes = read_small_file("/sys/kernel/mm/transparent_hugepage/enabled");
    // Touching more than the machine has would wake the OOM killer, where the driver gives an error.
    return !modes.empty() && modes.find("[never]") == std::string::npos && size < host_available();
  } catch (const std::bad_alloc&) {
    return false;
  }
}

void prefer_node(void* base, Bytes size, unsigned node) {
  std::array<unsigned long, 16> nodes{};
  if (node >= nodes.size() * 64) return;
  nodes.at(node / 64) = 1UL << (node % 64);
  syscall(SYS_mbind, base, size, MPOL_PREFERRED, nodes.data(), nodes.size() * 64 + 1, 0);
}

}  // namespace

void* map_huge_pages(Bytes size, unsigned numa_node) noexcept {
  void* mapping = huge_pages_suit(size) ? mmap(nullptr, size + kPage, PROT_READ | PROT_WRITE,
                                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                        : MAP_FAILED;
  if (mapping != MAP_FAILED) {
    const auto address = reinterpret_cast<std::uintptr_t>(mapping);
    const Bytes lead = round_up(address, kPage) - address;
    char* base = static_cast<char*>(mapping) + lead;
    if (lead != 0) munmap(mapping, lead);
    munmap(base + size, kPage - lead);
    prefer_node(base, size, numa_node);
    if (madvise(base, size, MADV_HUGEPAGE) == 0 && touch_in_parallel(base, size)) return base;
    munmap(base, size);
  }
  log(LogLevel::info, "huge pages are not available; using the driver's pinned memory");
  return nullptr;
}

}  // namespace cupool
