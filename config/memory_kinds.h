// The kinds of memory that cupool pools, as a table. Code asks a kind's row rather than which kind it is.
#pragma once

#include <array>
#include <string_view>

#include "config/settings.h"

namespace cupool {

enum class MemoryKind : std::uint8_t { device, pinned, managed };

struct KindTraits {
  MemoryKind kind;
  std::string_view name;    // In reports, traces and messages.
  std::string_view prefix;  // Of its variables.
  // It lies in the host's memory: all devices share one budget, and pools differ by flags and NUMA node.
  bool on_host;
  // The host reads and writes it directly, so ordering the GPU's work does not make a freed block safe.
  bool host_visible;
  // Other processes can import it, which is what CUPOOL_CARVE is for.
  bool exportable;
  // Its pages move between the host and the device, and take room from both. Every free of it waits.
  bool migrates;
  // The driver takes about 3 ms to take this much back. A larger block goes back in its own free, since a
  // later release of it would hold up some other call.
  Bytes largest_cached;
  // A query of the free memory cannot count pages that migrate, and has to empty their cache instead. The
  // driver takes about 3 ms to take this much back from the card.
  Bytes most_cached = kUnlimited;
  Bytes Settings::*segment_size;
  std::optional<Quota> Settings::*cache_limit;
  // These two are null for a kind that has no settings of its own.
  std::optional<Quota> Settings::*limit;
  std::vector<BlockBatch> Settings::*preallocate;
};

inline constexpr std::array kMemoryKinds{KindTraits{.kind = MemoryKind::device,
                                                    .name = "device",
                                                    .prefix = "CUPOOL_",
                                                    .on_host = false,
                                                    .host_visible = false,
                                                    .exportable = true,
                                                    .migrates = false,
                                                    .largest_cached = 2 * kGiB,
                                                    .segment_size = &Settings::segment_size,
                                                    .cache_limit = &Settings::cache_limit,
                                                    .limit = &Settings::limit,
                                                    .preallocate = &Settings::preallocate},
                                         KindTraits{.kind = MemoryKind::pinned,
                                                    .name = "pinned",
                                                    .prefix = "CUPOOL_PINNED_",
                                                    .on_host = true,
                                                    .host_visible = true,
                                                    .exportable = false,
                                                    .migrates = false,
                                                    .largest_cached = 64 * kMiB,
                                                    .segment_size = &Settings::pinned_segment_size,
                                                    .cache_limit = &Settings::pinned_cache_limit,
                                                    .limit = &Settings::pinned_limit,
                                                    .preallocate = &Settings::pinned_preallocate},
                                         KindTraits{.kind = MemoryKind::managed,
                                                    .name = "managed",
                                                    .prefix = "CUPOOL_",
                                                    .on_host = false,
                                                    .host_visible = true,
                                                    .exportable = false,
                                                    .migrates = true,
                                                    .largest_cached = 64 * kMiB,
                                                    .most_cached = 320 * kMiB,
                                                    .segment_size = &Settings::segment_size,
                                                    .cache_limit = &Settings::cache_limit,
                                                    .limit = nullptr,
                                                    .preallocate = nullptr}};

constexpr std::size_t index_of(MemoryKind kind) { return static_cast<std::size_t>(kind); }
constexpr const KindTraits& traits_of(MemoryKind kind) { return kMemoryKinds[index_of(kind)]; }
constexpr std::string_view name_of(MemoryKind kind) { return traits_of(kind).name; }

// The kind whose name `matches`.
template <typename Matches>
constexpr std::optional<MemoryKind> find_kind(Matches matches) {
  for (const KindTraits& traits : kMemoryKinds) {
    if (matches(traits.name)) return traits.kind;
  }
  return std::nullopt;
}

template <typename Value>
using PerKind = std::array<Value, kMemoryKinds.size()>;

}  // namespace cupool
