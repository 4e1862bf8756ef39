// The functions of cupool.h.
#include <algorithm>
#include <cstring>

#include "cupool.h"
#include "pool/formats/report.h"
#include "shim/base/log.h"
#include "shim/base/postponed.h"
#include "shim/base/process.h"
#include "shim/life/reports.h"
#include "shim/memory/pools.h"

namespace cupool {
namespace {

static_assert(index_of(MemoryKind::device) == CUPOOL_DEVICE &&
              index_of(MemoryKind::pinned) == CUPOOL_PINNED &&
              index_of(MemoryKind::managed) == CUPOOL_MANAGED);

template <typename Body>
cupool_status guarded(Body body) noexcept {
  try {
    const cupool_status status = active() ? body() : CUPOOL_INACTIVE;
    if (!HeldLocks::any_on_this_thread()) make_postponed_calls();
    return status;
  } catch (const std::exception&) {
    return CUPOOL_FAILED;
  }
}

void add_to(cupool_stats& stats, const Pool& pool) {
  const auto [totals, counters] = pool.sums();
  stats.allocated_bytes += totals.allocated;
  stats.reserved_bytes += totals.reserved;
  stats.cached_bytes += totals.releasable();
  stats.peak_allocated_bytes += counters.peak_allocated_bytes;
  stats.peak_reserved_bytes += counters.peak_reserved_bytes;
  stats.segments += totals.segments;
  stats.allocations += counters.allocations;
  stats.frees += counters.frees;
  stats.hits += counters.hits;
  stats.misses += counters.misses;
}

}  // namespace
}  // namespace cupool

using namespace cupool;

const char* cupool_version() { return CUPOOL_VERSION; }

cupool_status cupool_get_stats(int kind, int device, cupool_stats* stats, size_t size) {
  if (stats == nullptr || static_cast<std::size_t>(kind) >= kMemoryKinds.size() ||
      device < CUPOOL_ALL_DEVICES) {
    return CUPOOL_INVALID_ARGUMENT;
  }
  std::memset(stats, 0, size);
  return guarded([&] {
    cupool_stats sums{};
    for_each_pool([&](CudaPool& pool) {
      const bool of_kind = index_of(pool.identity().kind) == static_cast<std::size_t>(kind);
      if (of_kind && !pool.identity().staging &&
          (device == CUPOOL_ALL_DEVICES || device == pool.identity().device))
        add_to(sums, pool.pool());
    });
    std::memcpy(stats, &sums, std::min(size, sizeof(sums)));
    return CUPOOL_OK;
  });
}

cupool_status cupool_check() {
  return guarded([] {
    cupool_status status = CUPOOL_OK;
    for_each_pool([&](CudaPool& pool) {
      const std::vector<std::string> violations = find_violations(pool.pool().snapshot());
      log_violations(violations);
      if (!violations.empty()) status = CUPOOL_INCONSISTENT;
    });
    for_each_broker([&](const Broker& broker, std::optional<int> device) {
      const auto violation = allowance_is_promised() ? find_slack_violation(device, broker) : std::nullopt;
      if (!violation) return;
      log_violations({*violation});
      status = CUPOOL_INCONSISTENT;
    });
    if (status != CUPOOL_OK) end_if_strict(kExitInconsistent);
    return status;
  });
}

cupool_status cupool_empty_cache(uint64_t* released_bytes) {
  if (released_bytes != nullptr) *released_bytes = 0;
  return guarded([&] {
    const Bytes released = empty_all_caches(Urgency::now);
    if (released_bytes != nullptr) *released_bytes = released;
    return CUPOOL_OK;
  });
}

cupool_status cupool_write_report(const char* path) {
  return guarded([&] {
    const bool written = path != nullptr ? write_report_to(path) : !write_numbered_report("api").empty();
    return written ? CUPOOL_OK : CUPOOL_FAILED;
  });
}
