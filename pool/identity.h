#pragma once

#include <cstdint>
#include <string_view>

namespace cupool {

enum class MemoryKind : std::uint8_t { device, pinned };

constexpr std::string_view name_of(MemoryKind kind) {
  return kind == MemoryKind::device ? "device" : "pinned";
}

// What tells one pool from another in reports and traces.
struct PoolIdentity {
  MemoryKind kind = MemoryKind::device;
  int device = 0;
  unsigned host_flags = 0;
  unsigned numa_node = 0;
};

}  // namespace cupool
