// Who owns the segment at an address: a two-level table by page, read without a lock.
#pragma once

#include <array>
#include <atomic>

#include "pool/heap/block.h"

namespace cupool {

class AddressMap {
 public:
  [[nodiscard]] void* owner_of(Address address) const {
    const Address page = address / kPage;
    if (page >= kFanOut * kFanOut) return nullptr;
    const Leaf* leaf = root_[page / kFanOut].load(std::memory_order_acquire);
    if (leaf == nullptr) return nullptr;
    const Entry& entry = (*leaf)[page % kFanOut];
    void* owner = entry.owner.load(std::memory_order_acquire);
    return address % kPage < entry.owned_bytes.load(std::memory_order_relaxed) ? owner : nullptr;
  }
  // False, with nothing added, if the host is out of memory.
  bool add(Range range, void* owner);
  // Leaves alone the pages that another owner has taken over since.
  void remove(Range range, void* owner);

 private:
  // Covers 57-bit addresses. Untouched parts of the tables cost no memory.
  static constexpr Address kFanOut = Address{1} << 18;
  struct Entry {
    std::atomic<void*> owner;
    // A pinned segment may end inside a page, and the rest of that can be any other mapping.
    std::atomic<Bytes> owned_bytes;
  };
  using Leaf = std::array<Entry, kFanOut>;

  Leaf* leaf_for(Address page);

  std::array<std::atomic<Leaf*>, kFanOut> root_{};
};

extern constinit AddressMap address_map;

}  // namespace cupool
