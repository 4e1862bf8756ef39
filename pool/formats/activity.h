// Where a program's time went: one entry for each way in which it gets or moves memory.
#pragma once

#include <array>

#include "config/memory_kinds.h"
#include "pool/base/clock.h"
#include "pool/base/reasons.h"
#include "pool/cache/counters.h"

namespace cupool {

// The kinds of memory come first, in their own order.
enum class Way : std::uint8_t {
  device,
  pinned,
  managed,
  stream_ordered,
  arrays,
  mem_create,
  host_registration,
  pageable_copies,
  small_copies,
  prefetches
};
inline constexpr std::array kWayNames{"device",       "pinned",     "managed",           "stream_ordered",
                                      "arrays",       "mem_create", "host_registration", "pageable_copies",
                                      "small_copies", "prefetches"};
static_assert(static_cast<std::size_t>(Way::stream_ordered) == kMemoryKinds.size());

constexpr Way way_of(MemoryKind kind) { return static_cast<Way>(kind); }

struct Activity {
  std::uint64_t calls = 0;
  Bytes bytes = 0;
  Nanoseconds ns = 0;

  void operator+=(const Activity& other) {
    calls += other.calls;
    bytes += other.bytes;
    ns += other.ns;
  }
  void add_pool(const Counters& counters) {
    calls += counters.allocations + counters.failed_allocations + counters.frees;
    bytes += counters.requested_bytes;
    ns += counters.driver_allocation_ns + counters.driver_free_ns;
  }
};

using Activities = std::array<Activity, kWayNames.size()>;
// The calls that cupool has left to the driver.
using ActivitiesByReason = std::array<Activity, kReasonNames.size()>;

struct CallCounts {
  Activities ways;
  ActivitiesByReason reasons;
};

}  // namespace cupool
