// The settings as they apply to one kind of memory.
#pragma once

#include <span>

#include "config/memory_kinds.h"
#include "pool/cache/pool.h"

namespace cupool {

inline PoolConfig pool_config_for(const Settings& settings, MemoryKind kind) {
  const KindTraits& traits = traits_of(kind);
  return {.segment_size = settings.*traits.segment_size,
          .carve = settings.carve || !traits.exportable,
          .isolates = traits.exportable && settings.fill != Fill::none,
          .frees_wait = settings.free == FreeMode::wait || traits.migrates,
          .release_waits = traits.release_waits,
          .idle_release = settings.idle_release};
}

inline BudgetConfig budget_config_for(const Settings& settings, MemoryKind kind, Bytes capacity) {
  const KindTraits& traits = traits_of(kind);
  return {.capacity = capacity,
          .limit = traits.limit != nullptr ? settings.*traits.limit : std::nullopt,
          .cache_limit = settings.*traits.cache_limit,
          .fits_percent = settings.fits_percent,
          .overcommits = traits.migrates};
}

inline std::span<const BlockBatch> preallocation_for(const Settings& settings, MemoryKind kind) {
  const KindTraits& traits = traits_of(kind);
  return traits.preallocate != nullptr ? settings.*traits.preallocate : std::span<const BlockBatch>();
}

}  // namespace cupool
