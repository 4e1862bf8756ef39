#include "shim/sources/address_map.h"

#include <sys/mman.h>

namespace cupool {

constinit AddressMap address_map;

AddressMap::Leaf* AddressMap::leaf_for(Address page) {
  if (page >= kFanOut * kFanOut) return nullptr;
  std::atomic<Leaf*>& slot = root_[page / kFanOut];
  Leaf* leaf = slot.load();
  if (leaf != nullptr) return leaf;
  void* fresh = mmap(nullptr, sizeof(Leaf), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (fresh == MAP_FAILED) return nullptr;
  if (!slot.compare_exchange_strong(leaf, static_cast<Leaf*>(fresh))) munmap(fresh, sizeof(Leaf));
  return slot.load();
}

bool AddressMap::add(Range range, void* owner) {
  for (Address page = range.base / kPage; page * kPage < range.base + range.size; ++page) {
    Leaf* leaf = leaf_for(page);
    if (leaf == nullptr) {
      remove(range, owner);
      return false;
    }
    Entry& entry = (*leaf)[page % kFanOut];
    entry.owned_bytes = std::min(kPage, range.base + range.size - page * kPage);
    entry.owner = owner;
  }
  return true;
}

void AddressMap::remove(Range range, void* owner) {
  for (Address page = range.base / kPage; page * kPage < range.base + range.size; ++page) {
    void* expected = owner;
    if (owner_of(page * kPage) == owner)
      (*leaf_for(page))[page % kFanOut].owner.compare_exchange_strong(expected, nullptr);
  }
}

}  // namespace cupool
