// An array that grows a chunk at a time, so growth never copies or moves what it holds.
#pragma once

#include <cstdint>
#include <vector>

#include "pool/block.h"

namespace cupool {

template <typename T, std::uint32_t kChunk>
class Slab {
 public:
  T& operator[](std::uint32_t index) { return chunks_[index / kChunk][index % kChunk]; }
  const T& operator[](std::uint32_t index) const { return chunks_[index / kChunk][index % kChunk]; }
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(chunks_.size()) * kChunk; }
  void grow_to(std::uint32_t count) {
    while (size() < count) chunks_.emplace_back(kChunk);
  }

 private:
  std::vector<std::vector<T>> chunks_;
};

// A doubly linked list through the `previous` and `next` indices of the records in `Store`.
struct IndexList {
  std::uint32_t head = kNone;
  std::uint32_t tail = kNone;

  template <typename Store>
  void insert_after(Store& store, std::uint32_t after, std::uint32_t id) {
    std::uint32_t& forward = after == kNone ? head : store[after].next;
    store[id].previous = after;
    store[id].next = forward;
    (forward == kNone ? tail : store[forward].previous) = id;
    forward = id;
  }
  template <typename Store>
  void remove(Store& store, std::uint32_t id) {
    const auto& record = store[id];
    (record.previous == kNone ? head : store[record.previous].next) = record.next;
    (record.next == kNone ? tail : store[record.next].previous) = record.previous;
  }
};

}  // namespace cupool
