// The runs of an arena that have to be cleared before their next use, and those that are being cleared.
//
// Runs are cleared in numbered batches, because one clear costs more than the driver's own small allocation.
#pragma once

#include <array>
#include <cstdint>

#include "pool/heap/block_table.h"
#include "pool/heap/index_list.h"

namespace cupool {

class DirtyRuns {
 public:
  // Small blocks are cleared once this many bytes are dirty. The wait for a batch, about 10 microseconds,
  // then adds about one to the free of a 1 MiB block.
  static constexpr Bytes kBatchBytes = 8 * kMiB;
  // Scattered runs are cleared one by one, so this many also make a batch. That bounds the free that starts
  // it.
  static constexpr std::uint32_t kBatchRuns = 64;

  enum List : std::uint8_t {
    kDirty,
    // In a page that was exported. An importer may still read such a block, as it can bare until the driver
    // reuses it, so it is cleared only for an allocation that needs it.
    kShared,
    kClearing,  // The oldest batch first.
    kLists
  };

  static List list_of(const Block& run, const Segment& segment) {
    if (run.state == BlockState::clearing) return kClearing;
    return segment.has_exported_pages ? kShared : kDirty;
  }

  void add(BlockTable& blocks, BlockId id, List list) {
    Block& run = blocks[id];
    run.state = list == kClearing ? BlockState::clearing : BlockState::dirty;
    run.tick = batches_;
    Runs& runs = lists_[list];
    runs.order.insert_after(blocks, runs.order.tail, id);
    runs.bytes += run.size;
    ++runs.count;
  }
  void remove(BlockTable& blocks, BlockId id, List list) {
    Runs& runs = lists_[list];
    runs.order.remove(blocks, id);
    runs.bytes -= blocks[id].size;
    --runs.count;
  }

  // Runs that are added to kClearing from now on belong to the batch whose number this gives.
  std::uint64_t begin_batch() {
    large_block_waits_ = false;
    return ++batches_;
  }
  // A block of whole pages is worth a clear of its own, and the sooner that starts, the less its next owner
  // waits.
  void note_large_block() { large_block_waits_ = true; }
  [[nodiscard]] std::uint64_t batches() const { return batches_; }

  [[nodiscard]] BlockId first(List list) const { return lists_[list].order.head; }
  [[nodiscard]] BlockId last(List list) const { return lists_[list].order.tail; }
  [[nodiscard]] Bytes bytes(List list) const { return lists_[list].bytes; }
  [[nodiscard]] Bytes bytes() const { return bytes(kDirty) + bytes(kShared) + bytes(kClearing); }
  [[nodiscard]] bool fills_a_batch() const {
    return bytes(kDirty) >= kBatchBytes || lists_[kDirty].count >= kBatchRuns ||
           (large_block_waits_ && bytes(kDirty) != 0);
  }

  // For an arena that takes another's place: numbers from before then mean nothing in it.
  void continue_after(const DirtyRuns& older) { batches_ = older.batches_; }

 private:
  struct Runs {
    IndexList order;
    std::uint32_t count = 0;
    Bytes bytes = 0;
  };

  std::array<Runs, kLists> lists_;
  std::uint64_t batches_ = 0;
  bool large_block_waits_ = false;
};

}  // namespace cupool
