// Ways to reach the driver and cupool by name, and patterns of allocation that many loads share.
#pragma once

#include <dlfcn.h>

#include <vector>

#include "shim/include/cupool.h"
#include "tests/support/gpu.h"
#include "tests/support/unhooked.h"

// The driver gives blocks of over 1 MiB in whole pages of this size.
inline constexpr std::size_t kDevicePage = 2 * kMiB;

// The function that a linked call would reach, or null. For what a bare run or the simulated driver lacks.
template <typename Function>
Function* look_up(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

inline void empty_cache_if_preloaded() {
  if (const auto empty = look_up<int(std::uint64_t*)>("cupool_empty_cache")) OK(empty(nullptr));
}

// 0 without cupool.
inline std::uint64_t cached_bytes(Memory kind) {
  cupool_stats stats{};
  if (const auto get = look_up<decltype(cupool_get_stats)>("cupool_get_stats"))
    get(static_cast<int>(kind), CUPOOL_ALL_DEVICES, &stats, sizeof(stats));
  return stats.cached_bytes;
}

// Asks for a block and keeps it.
inline CUresult ask_for(std::size_t bytes) {
  CUdeviceptr block = 0;
  return cuMemAlloc(&block, bytes);
}

using Blocks = std::vector<CUdeviceptr>;

inline Blocks allocate_blocks(std::size_t count, std::size_t bytes, Memory kind = Memory::device) {
  Blocks blocks(count);
  for (CUdeviceptr& block : blocks) block = allocate(bytes, kind);
  return blocks;
}

inline void free_blocks(const Blocks& blocks, Memory kind = Memory::device) {
  for (const CUdeviceptr block : blocks) OK(release(block, kind));
}

inline void allocate_and_free(int rounds, std::size_t count, std::size_t bytes,
                              Memory kind = Memory::device) {
  for (int round = 0; round < rounds; ++round) free_blocks(allocate_blocks(count, bytes, kind), kind);
}
