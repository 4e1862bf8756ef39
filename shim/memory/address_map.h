// Which pool owns an address: a two-level table by page, read without a lock.
#pragma once

#include <array>
#include <atomic>

#include "pool/block.h"

namespace cupool {

class CudaPool;

class AddressMap {
 public:
  [[nodiscard]] CudaPool* owner_of(Address address) const {
    const Address page = address / kPage;
    if (page >= kFanOut * kFanOut) return nullptr;
    const Leaf* leaf = root_[page / kFanOut].load(std::memory_order_acquire);
    return leaf != nullptr ? (*leaf)[page % kFanOut].load(std::memory_order_acquire) : nullptr;
  }
  // False, with nothing added, if the host is out of memory.
  bool add(Range range, CudaPool* owner);
  // Leaves alone the pages that another pool has taken over since.
  void remove(Range range, CudaPool* owner);

 private:
  // Covers 57-bit addresses. Untouched parts of the tables cost no memory.
  static constexpr Address kFanOut = Address{1} << 18;
  using Leaf = std::array<std::atomic<CudaPool*>, kFanOut>;

  Leaf* leaf_for(Address page);

  std::array<std::atomic<Leaf*>, kFanOut> root_{};
};

extern constinit AddressMap address_map;

}  // namespace cupool
