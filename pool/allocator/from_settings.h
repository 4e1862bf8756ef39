// The settings as they apply to one kind of memory.
#pragma once

#include <span>

#include "config/memory_kinds.h"
#include "pool/cache/pool.h"

namespace cupool {

// `memory` is a card's capacity, or what the host still has.
inline Bytes allowance_for(const Settings& settings, bool on_host, Bytes memory) {
  // The processes on a host do not share one allowance, and a machine may run dozens.
  constexpr Bytes kMostOnHost = kGiB;
  return std::min(slack_share(settings.fits_percent).of(memory), on_host ? kMostOnHost : kUnlimited);
}

inline PoolConfig pool_config_for(const Settings& settings, MemoryKind kind) {
  const KindTraits& traits = traits_of(kind);
  return {.segment_size = settings.*traits.segment_size,
          .carve = settings.carve || !traits.exportable,
          .isolates = traits.exportable && settings.fill != Fill::none,
          .frees_wait = settings.free == FreeMode::wait || traits.migrates,
          .idle_release = settings.idle_release,
          .rounds_to_pages = !traits.on_host,
          .migrates = traits.migrates};
}

inline BudgetConfig budget_config_for(const Settings& settings, MemoryKind kind, Bytes capacity) {
  const KindTraits& traits = traits_of(kind);
  return {.capacity = capacity,
          .limit = traits.limit != nullptr ? settings.*traits.limit : std::nullopt,
          .cache_limit = settings.*traits.cache_limit,
          .fits_percent = settings.fits_percent,
          .largest_cached = std::max(traits.largest_cached, settings.*traits.segment_size),
          .most_cached = std::max(traits.most_cached, settings.*traits.segment_size)};
}

inline std::span<const BlockBatch> preallocation_for(const Settings& settings, MemoryKind kind) {
  const KindTraits& traits = traits_of(kind);
  return traits.preallocate != nullptr ? settings.*traits.preallocate : std::span<const BlockBatch>();
}

}  // namespace cupool
