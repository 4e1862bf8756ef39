// Decides which small allocations get the address that the driver would give them, at the price of a clear.
//
// The driver reuses a small block's address at once, while batches move on to memory that is clear already. A
// communication library may have its fast path only for addresses that it has seen before. It looks up each
// buffer that it is given, so the free of a block that was looked up is the sign that addresses matter.
//
// Threads update the counts without a lock. A lost update costs only time.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "pool/cache/request.h"

namespace cupool {

class AddressReuse {
 public:
  // Call when a block that was looked up has been freed.
  void note_free(Address address) {
    freed_.at(frees_++ % freed_.size()) = address;
    if (frees_to_skip_ > 0) {
      --frees_to_skip_;
    } else if (allocations_left_ < kMostBuffers) {
      allocations_left_ += kAllocationsPerFree;
    }
  }
  // Whether one of the latest such blocks had this address.
  [[nodiscard]] bool came_before(Address address) const {
    return std::ranges::any_of(freed_, [&](const std::atomic<Address>& freed) { return freed == address; });
  }

  [[nodiscard]] bool applies_to(const Request& request) const {
    return allocations_left_.load(std::memory_order_relaxed) > 0 && request.bytes <= kLargestSmall &&
           request.lane == kContextLane;
  }
  // Takes whether its clear was in time, if it had one. The next free has to wait for a late clear, so each
  // one in a row doubles the pause after it.
  void note_allocation(std::optional<bool> was_in_time) {
    --allocations_left_;
    if (was_in_time == true) next_pause_ = 0;
    if (was_in_time != false) return;
    allocations_left_ = 0;
    frees_to_skip_ = next_pause_.exchange(std::min(2 * next_pause_ + 1, kLongestPause));
  }

 private:
  // One for the buffer's successor, and one for a temporary that is allocated before it.
  static constexpr int kAllocationsPerFree = 2;
  // Enough for two buffers for each of the 26 neighbours in a 3D halo exchange.
  static constexpr int kMostBuffers = 64;
  // In frees. A clear that is 5 ms late then costs each of them about as much as the driver's own free.
  static constexpr int kLongestPause = 2000;

  std::atomic<int> allocations_left_ = 0;
  std::atomic<int> frees_to_skip_ = 0;
  std::atomic<int> next_pause_ = 0;
  std::atomic<std::size_t> frees_ = 0;
  std::array<std::atomic<Address>, kMostBuffers> freed_{};
};

}  // namespace cupool
