// The sizes of the latest large blocks, which tell whether one is worth caching.
//
// A large device segment serves only its own size, and its clear is wasted unless that size comes again.
#pragma once

#include <algorithm>
#include <array>

#include "config/settings.h"

namespace cupool {

// From this size, a clear takes over a third as long as the driver's allocation and free. Smaller segments
// are worth more as hits.
inline constexpr Bytes kCostlyToClear = 128 * kMiB;

class RecentSizes {
 public:
  [[nodiscard]] bool has(Bytes size) const { return std::ranges::find(sizes_, size) != sizes_.end(); }
  // The size that has gone longest without a note drops out.
  void note(Bytes size) {
    const auto replaced = std::find(sizes_.begin(), sizes_.end() - 1, size);
    std::shift_right(sizes_.begin(), replaced + 1, 1);
    sizes_.front() = size;
  }

 private:
  // The allowance of an 80 GiB card holds no more such blocks.
  static constexpr std::size_t kMost = 32;

  std::array<Bytes, kMost> sizes_{};
};

}  // namespace cupool
