#include "shim/sources/host_pages.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "shim/base/crew.h"
#include "shim/base/files.h"
#include "shim/base/host_memory.h"
#include "shim/base/log.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/pages.h"

namespace cupool {
namespace {

// Takes a few milliseconds, against the tenth of one that starting a thread does.
constexpr Bytes kBytesPerHelper = 16 * kMiB;
constexpr int kCollapse = 25;  // MADV_COLLAPSE of Linux 6.1, which older headers lack.

unsigned helpers_for(Bytes size, unsigned node) {
  if (size < kBytesPerHelper) return 0;
  return static_cast<unsigned>(
      std::min<Bytes>(size / kBytesPerHelper, Crew::of_node(node).room_for_helpers()));
}

// Plain stores scale with threads, where populating by madvise() makes them share a lock.
void touch_new_pages(char* base, Bytes size, bool shared, unsigned node) {
  const unsigned helpers = helpers_for(size, node);
  // Shared memory seldom gets huge pages at a fault, but can be given them afterwards. A failure may have
  // been a long search, and is not repeated.
  std::atomic<bool> collapses = shared;
  share_out(round_up(size, kPage) / kPage, node, helpers, [&](std::uint64_t number) {
    volatile char* const bytes = base;
    const Bytes page = number * kPage;
    const Bytes end = std::min(page + kPage, size);
    bytes[page] = 0;
    if (collapses && end == page + kPage && madvise(base + page, kPage, kCollapse) != 0 && errno != EAGAIN)
      collapses = false;
    // One thread does better to leave small pages to the driver, which faults them in as it pins them.
    for (Bytes at = page; helpers != 0 && at < end; at += host_page_size()) bytes[at] = 0;
  });
}

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

// A write to any other kind of mapping could raise a signal, or reach a file.
bool is_private_and_writable(Range range) {
  const File maps(std::fopen("/proc/self/maps", "re"), &std::fclose);
  Address start = 0;
  Address end = 0;
  std::array<char, 5> rights{};
  std::uint64_t inode = 0;
  while (maps != nullptr &&
         // NOLINTNEXTLINE(cert-err34-c): the kernel's numbers fit.
         std::fscanf(maps.get(), "%lx-%lx %4s %*s %*s %lu%*[^\n]", &start, &end, rights.data(), &inode) ==
             4) {
    if (end <= range.base) continue;
    if (start > range.base || std::string_view(rights.data()) != "rw-p" || inode != 0) return false;
    // The kernel refuses this where a protection key or a fault handler forbids the mapping.
    if (!map_pages({range.base, 1}, true)) return false;
    if (end - range.base >= range.size) return true;
    range = {end, range.size - (end - range.base)};
  }
  return false;
}

// At most 2 MiB of whole pages. `page_map` is /proc/self/pagemap.
void touch_missing_pages(Range pages, int page_map) {
  // The page is present, swapped out or marked, or a guard page, whose touch would raise a signal.
  constexpr std::uint64_t kNotMissing =
      std::uint64_t{1} << 63 | std::uint64_t{1} << 62 | std::uint64_t{1} << 58;
  std::array<std::uint64_t, kPage / (4 * kKiB)> entries{};
  const Bytes count = pages.size / host_page_size();
  const auto bytes = static_cast<ssize_t>(count * sizeof(entries[0]));
  const auto offset = static_cast<off_t>(pages.base / host_page_size() * sizeof(entries[0]));
  if (pread(page_map, entries.data(), static_cast<std::size_t>(bytes), offset) != bytes) return;
  for (Bytes at = 0; at < count; ++at) {
    // An atomic OR of 0 keeps what another thread writes meanwhile.
    if ((entries.at(at) & kNotMissing) == 0)
      __atomic_fetch_or(static_cast<volatile char*>(as_pointer(pages.base + at * host_page_size())), 0,
                        __ATOMIC_RELAXED);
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
      if (shared || map_pages({as_address(base), kPage}, true)) {
        touch_new_pages(base, size, shared, numa_node);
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

bool is_worth_faulting_in(Range range) {
  // Below this, reading the list of mappings takes much of what the helpers save.
  constexpr Bytes kSmallest = 2 * kBytesPerHelper;
  return range.size >= kSmallest && range.size <= ~range.base &&
         !(is_in_memory(range.base + range.size / 2) && is_in_memory(range.base + range.size - kPage));
}

void fault_in(Range range, unsigned numa_node) noexcept {
  try {
    const NoCancellation uncancelled;
    const unsigned helpers = helpers_for(range.size, numa_node);
    if (helpers == 0 || range.size >= host_available() || !is_private_and_writable(range)) return;
    const Range pages = whole_pages_of(range);
    const File page_map(std::fopen("/proc/self/pagemap", "re"), &std::fclose);
    if (page_map == nullptr) return;
    share_out(round_up(pages.size, kPage) / kPage, numa_node, helpers, [&](std::uint64_t number) {
      const Bytes at = number * kPage;
      touch_missing_pages({pages.base + at, std::min(kPage, pages.size - at)}, fileno(page_map.get()));
    });
  } catch (const std::bad_alloc&) {
    return;  // The driver faults the pages in.
  }
}

}  // namespace cupool
