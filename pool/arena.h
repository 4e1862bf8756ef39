// Segments and the blocks carved from them: split on allocation, merge on free. No locks and no policy.
#pragma once

#include "pool/free_index.h"
#include "pool/index_list.h"

namespace cupool {

struct ArenaTotals {
  Bytes reserved = 0;             // All segments.
  Bytes cached = 0;               // Empty segments, preallocated ones aside.
  Bytes preallocated = 0;         // Preallocated segments.
  Bytes unused_preallocated = 0;  // The empty ones among them.
  Bytes occupied = 0;             // Live blocks, rounded up to their units.
  Bytes allocated = 0;            // Live blocks, as requested.
  std::uint64_t live_blocks = 0;
  std::uint64_t segments = 0;

  [[nodiscard]] Bytes releasable() const { return cached + unused_preallocated; }
  // Held in segments that cannot be released, and not part of a live block.
  [[nodiscard]] Bytes stranded() const { return reserved - releasable() - occupied; }
  bool operator==(const ArenaTotals&) const = default;
};

class Arena {
 public:
  // Gives the segment's one free run. Throws std::bad_alloc with nothing changed.
  BlockId add_segment(Range range, SegmentKind kind);
  Range remove_segment(SegmentId id);

  [[nodiscard]] BlockId best_fit(Bytes size, FitRules rules) const {
    const BlockId part = size < kPage ? index_.best_part_of_page(size) : kNone;
    return part != kNone ? part : index_.best_pages(blocks_, round_up(size, kPage), rules);
  }
  // Takes `size` bytes from the front of a free run. Call blocks().reserve() first.
  BlockId carve(BlockId run, Bytes size);
  // Cuts `size` bytes off the front of a block. `id` keeps the rest and its place in any list.
  BlockId split_front(BlockId id, Bytes size);
  // Grows `id` over a neighbour that is in no list.
  void absorb(BlockId id, BlockId neighbour);

  void make_live(BlockId id, Bytes requested, std::uint64_t serial, SiteId site);
  // Takes a block out of the totals. Its record must go to recycle(), retire() or an Occupancy.
  void end_life(const Block& block);
  void recycle(BlockId id);
  // Keeps the block out of use, and condemns its segment once nothing else is in it.
  void retire(BlockId id);

  // The live block that `address` points into.
  [[nodiscard]] BlockId block_at(Address address) const;

  // Condemned segments come first, then the longest idle.
  [[nodiscard]] SegmentId oldest_cached() const { return cached_.head; }
  [[nodiscard]] SegmentId any_unused_preallocated() const { return unused_preallocated_.head; }
  // Segments that become empty are stamped with this.
  void set_time(std::uint64_t now) { now_ = now; }

  [[nodiscard]] const ArenaTotals& totals() const { return totals_; }
  [[nodiscard]] const BlockTable& blocks() const { return blocks_; }
  [[nodiscard]] const Segment& segment(SegmentId id) const { return segments_[id]; }
  [[nodiscard]] std::uint32_t segment_capacity() const { return segments_.size(); }
  [[nodiscard]] const FreeIndex& index() const { return index_; }
  BlockTable& blocks() { return blocks_; }

 private:
  friend struct Vandal;  // Plants damage in tests.

  static bool reusable(const Segment& segment) {
    return segment.kind != SegmentKind::direct && !segment.condemned;
  }
  void reserve_segment_record();
  void list_as_empty(SegmentId id);
  void unlist_as_empty(SegmentId id);
  void leave_free(BlockId id, const Segment& segment);
  void merge_free_neighbours(BlockId id, const Segment& segment);
  [[gnu::cold, gnu::noinline]] void condemn(SegmentId id);

  ArenaTotals totals_;
  BlockTable blocks_;
  Slab<Segment, 256> segments_;
  SegmentId spare_segment_ = kNone;
  IndexList cached_;
  IndexList unused_preallocated_;
  std::uint64_t now_ = 0;
  Bytes largest_segment_ = 0;
  FreeIndex index_;
};

// Whether two neighbours may become one run: both are whole pages, or both lie in one page.
inline bool joinable(const Block& lower, const Block& upper) {
  return (lower.whole_pages() && upper.whole_pages()) || upper.address % kPage != 0;
}

}  // namespace cupool
