#pragma once

#include <atomic>
#include <cstdint>

namespace cupool {

// Keeps the highest of the values that several threads give.
inline void raise_to(std::atomic<std::uint64_t>& highest, std::uint64_t value) {
  for (std::uint64_t before = highest; before < value && !highest.compare_exchange_weak(before, value);) {
  }
}

}  // namespace cupool
