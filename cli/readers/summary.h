// The figures of a report that the text views use.
#pragma once

#include <optional>

#include "cli/base/failure.h"
#include "config/options.h"
#include "pool/cache/counters.h"
#include "pool/formats/activity.h"
#include "pool/formats/copy_counts.h"
#include "pool/formats/identity.h"

#define CUPOOL_GAUGES(X) \
  X(allocated_bytes, "") \
  X(reserved_bytes, "")  \
  X(stranded_bytes, "") X(pending_bytes, "") X(segments, "") X(live_block_count, "") X(capacity_bytes, "")

namespace cupool::cli {

struct PoolFigures : Counters {
#define CUPOOL_FIELD(name, help) std::uint64_t name = 0;
  CUPOOL_GAUGES(CUPOOL_FIELD)
#undef CUPOOL_FIELD
  MemoryKind kind = MemoryKind::device;
  int device = 0;
  unsigned host_flags = 0;
  unsigned numa_node = 0;
  double fragmentation = 0;
  std::optional<Bytes> limit;
  std::string waits_because;

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::uint64_t driver_ns() const { return driver_allocation_ns + driver_free_ns; }
  [[nodiscard]] std::uint64_t misuses() const { return double_frees + interior_frees + wrong_kind_frees; }
};

struct Refusal {
  std::string pool;
  std::uint64_t time_ns = 0;
  Bytes requested = 0;
  Bytes allocated = 0;
  Bytes stranded = 0;
  Bytes obtainable = 0;
  Bytes held_elsewhere = 0;  // Of the device, by anything but this pool.
  std::uint64_t live_blocks = 0;
  bool by_limit = false;
};

struct CallSite {
  Strings frames;  // Innermost first.
  Bytes live_bytes = 0;
  std::uint64_t live_blocks = 0;
  Bytes bytes_at_peak = 0;
  std::uint64_t blocks_at_peak = 0;
};

struct SlackFigures {
  std::string place;  // "device 0" or "host"
  Bytes bytes = 0;
  Bytes peak_bytes = 0;
  Bytes allowance_bytes = 0;
};

struct Summary {
  std::string file;
  std::string reason;
  std::string program;
  std::string host;
  long pid = 0;
  std::optional<long> rank;
  std::uint64_t elapsed_ns = 0;
  std::string pool_mode;
  std::string free_mode;
  std::string pinned_backing;
  std::vector<PoolFigures> pools;
  std::vector<SlackFigures> slack;
  std::array<CopyCounts<std::uint64_t>, kCopyDirections.size()> copies;
  Activities activities;
  ActivitiesByReason left_to_driver;
  bool counts_every_way = true;   // Older reports have only the pools of device and pinned memory.
  std::vector<Refusal> refusals;  // Oldest first.
  std::vector<CallSite> sites;
  Strings violations;
  bool consistent = true;
  bool timed = true;  // Otherwise times count the events of a trace.

  // Sums, peaks included, over the pools of one kind or of all.
  [[nodiscard]] PoolFigures total(std::optional<MemoryKind> kind = std::nullopt) const;
  // Blocks are leaks only once the program has ended.
  [[nodiscard]] std::uint64_t leaks() const { return reason == "exit" ? total().live_block_count : 0; }
};

// Throws std::exception if a field is missing or of the wrong type. Leaves `sites` empty.
Summary summarise(const Json& report);

}  // namespace cupool::cli
