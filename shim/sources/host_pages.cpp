#include "shim/sources/host_pages.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <mutex>

#include "shim/base/cores.h"
#include "shim/base/files.h"
#include "shim/base/host_memory.h"
#include "shim/base/log.h"
#include "shim/base/pages.h"
#include "shim/base/worker.h"

namespace cupool {
namespace {

// Beyond this many, the kernel's locks and the memory's bandwidth leave nothing to gain.
constexpr unsigned kMostHelpers = 15;
// Takes a few milliseconds, against the tenth of one that starting a thread does.
constexpr Bytes kBytesPerHelper = 16 * kMiB;
constexpr int kCollapse = 25;  // MADV_COLLAPSE of Linux 6.1, which older headers lack.

struct Toucher {
  char* base = nullptr;
  Bytes size = 0;
  // Shared memory seldom gets huge pages at a fault, but can be given them afterwards. A failure may have
  // been a long search, and is not repeated.
  std::atomic<bool> collapses = false;
  // One thread does better to leave small pages to the driver, which faults them in as it pins them.
  bool touches_small_pages = false;
  std::atomic<Bytes> next = 0;
  // Keeps the helpers alive until all are started: setting the affinity of a thread that has ended sets the
  // caller's.
  std::mutex starting{};  // NOLINT(readability-redundant-member-init): GCC warns without the braces.

  // Plain stores scale with threads, where populating by madvise() makes them share a lock.
  void run() {
    volatile char* const bytes = base;
    for (Bytes page = 0; (page = next.fetch_add(kPage)) < size;) {
      bytes[page] = 0;
      const Bytes end = std::min(page + kPage, size);
      if (collapses && end == page + kPage && madvise(base + page, kPage, kCollapse) != 0 && errno != EAGAIN)
        collapses = false;
      for (Bytes at = page; touches_small_pages && at < end; at += host_page_size()) bytes[at] = 0;
    }
    const std::scoped_lock started(starting);
  }
};

void touch_in_parallel(Toucher& toucher, unsigned numa_node) {
  Bytes helper_count = std::min<Bytes>(kMostHelpers, toucher.size / kBytesPerHelper);
  cpu_set_t cores{};
  if (helper_count != 0) {
    cores = cores_for_helpers(cores_of_node(numa_node));
    helper_count =
        std::min<Bytes>(helper_count, std::max(1U, std::min(count_of(cores), cores_in_quota())) - 1);
  }
  toucher.touches_small_pages = helper_count != 0;
  std::array<std::optional<pthread_t>, kMostHelpers> helpers;
  {
    const std::scoped_lock starting(toucher.starting);
    for (Bytes at = 0; at < helper_count; ++at)
      helpers.at(at) = start_quiet_thread<&Toucher::run>(toucher, &cores);
  }
  toucher.run();
  for (const std::optional<pthread_t>& helper : helpers) {
    if (helper) pthread_join(*helper, nullptr);
  }
}

bool has_private_huge_pages() {
  const std::string modes = read_small_file("/sys/kernel/mm/transparent_hugepage/enabled");
  return !modes.empty() && modes.find("[never]") == std::string::npos;
}

// A policy that the user has set, as with numactl, stands. The helpers inherit it.
void prefer_node(void* base, Bytes size, unsigned node) {
  int policy = MPOL_DEFAULT;
  std::array<unsigned long, 16> nodes{};
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0);
  if (policy != MPOL_DEFAULT || node >= nodes.size() * 64) return;
  nodes.at(node / 64) = 1UL << (node % 64);
  syscall(SYS_mbind, base, size, MPOL_PREFERRED, nodes.data(), nodes.size() * 64 + 1, 0);
}

// A shared mapping gets huge pages only if its start is aligned, so the place is found first.
char* map_aligned(Bytes wanted, bool shared) {
  const Bytes size = round_up(wanted, host_page_size());
  void* room = mmap(nullptr, size + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  const Bytes lead = round_up(as_address(room), kPage) - as_address(room);
  char* base = static_cast<char*>(room) + lead;
  if (lead != 0) munmap(room, lead);
  munmap(base + size, kPage - lead);
  if (shared) {
    // The kernel empties the place before it refuses, so by then it may be another thread's.
    constexpr int kFlags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
    return mmap(base, size, PROT_READ | PROT_WRITE, kFlags, -1, 0) != MAP_FAILED ? base : nullptr;
  }
  if (mprotect(base, size, PROT_READ | PROT_WRITE) == 0) return base;
  munmap(base, size);
  return nullptr;
}

}  // namespace

void* map_host_pages(Bytes size, PinnedBacking backing, unsigned numa_node) noexcept {
  const bool shared = backing == PinnedBacking::shared;
  char* base = nullptr;
  try {
    // Touching more than there is would wake the OOM killer, where the driver gives an error.
    if ((shared || has_private_huge_pages()) && size < host_available()) base = map_aligned(size, shared);
    if (base != nullptr) {
      prefer_node(base, size, numa_node);
      madvise(base, size, MADV_HUGEPAGE);
      // Mapping fails before Linux 5.14, where a fork could leave the GPU with a stale copy of a private
      // page.
      if (Toucher toucher{base, size, shared}; shared || map_pages({as_address(base), kPage}, true)) {
        touch_in_parallel(toucher, numa_node);
        return base;
      }
    }
  } catch (const std::bad_alloc&) {
    log(LogLevel::debug, "no host memory to look at the machine");
  }
  if (base != nullptr) munmap(base, size);
  log(LogLevel::info, "that backing is not to be had; using the driver's pinned memory");
  return nullptr;
}

}  // namespace cupool
