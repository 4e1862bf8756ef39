// Whether managed blocks of about a given size have lately been worth reusing.
//
// A reused block has its pages where its last owner left them. That saves a kernel its page faults. But if
// the host and the device take turns on the block, the driver moves dead bytes to and fro, which can take
// longer than faulting new pages in.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "config/settings.h"

namespace cupool {

// Two threads' notes can overwrite each other, which only delays a decision.
class ReuseHistory {
 public:
  [[nodiscard]] bool favours_reuse(Bytes size) const { return blocks_to_wait_[class_of(size)] == 0; }

  // Call at the free of each block, whether the pool or the driver has served it.
  void note(Bytes size, bool reuse_loses) {
    std::atomic<int>& wait = blocks_to_wait_[class_of(size)];
    wait = std::clamp(wait + (reuse_loses ? kWeightOfALoss : -1), 0, kLongestWait);
  }

 private:
  // Reusing a large block that the host reads loses what about this many kernel-only blocks gain.
  static constexpr int kWeightOfALoss = 4;
  // Once the losses end, blocks of that size are reused again after this many.
  static constexpr int kLongestWait = 8;

  // Sizes are alike up to the same power of two.
  static std::size_t class_of(Bytes size) { return std::bit_width(size - 1); }

  std::array<std::atomic<int>, 65> blocks_to_wait_{};
};

}  // namespace cupool
