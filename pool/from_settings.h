// Which settings apply to which kind of memory.
#pragma once

#include "pool/identity.h"
#include "pool/pool.h"

namespace cupool {

inline PoolConfig config_for(const Settings& settings, MemoryKind kind) {
  const bool device = kind == MemoryKind::device;
  return {.segment_size = device ? settings.segment_size : settings.pinned_segment_size,
          .carve = !device || settings.carve,
          .often_idle = settings.free == FreeMode::wait,
          .idle_release = settings.idle_release};
}

inline Budget budget_for(const Settings& settings, MemoryKind kind, Bytes capacity) {
  if (kind == MemoryKind::device) return {capacity, settings.limit, settings.cache_limit};
  return {capacity, settings.pinned_limit, settings.pinned_cache_limit};
}

inline const std::vector<BlockBatch>& preallocation_for(const Settings& settings, MemoryKind kind) {
  return kind == MemoryKind::device ? settings.preallocate : settings.pinned_preallocate;
}

}  // namespace cupool
