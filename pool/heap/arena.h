// Segments and the blocks carved from them: split on allocation, merge on free. No locks and no policy.
#pragma once

#include <set>
#include <vector>

#include "pool/heap/dirty_runs.h"
#include "pool/heap/free_index.h"
#include "pool/heap/index_list.h"
#include "pool/heap/start_index.h"

namespace cupool {

struct ArenaTotals {
  Bytes reserved = 0;             // All segments.
  Bytes cached = 0;               // Empty segments, preallocated ones aside.
  Bytes preallocated = 0;         // Preallocated segments.
  Bytes unused_preallocated = 0;  // The empty ones among them.
  Bytes occupied = 0;             // Live blocks, rounded up to their units.
  Bytes allocated = 0;            // Live blocks, as requested.
  Bytes at_risk = 0;              // The most that any order of frees could strand.
  Bytes slack = 0;                // Not live, in segments that are not preallocated.
  Bytes retired = 0;
  std::uint64_t live_blocks = 0;
  std::uint64_t segments = 0;

  [[nodiscard]] Bytes releasable() const { return cached + unused_preallocated; }
  // Held in segments that cannot be released, and not part of a live block.
  [[nodiscard]] Bytes stranded() const { return reserved - releasable() - occupied; }
  bool operator==(const ArenaTotals&) const = default;
};

class Arena {
 public:
  // With `clears`, a block that has been used is dirty until it has been cleared. Without `rounds_to_pages`,
  // the driver takes no more for a block over a page than the host's own pages need.
  explicit Arena(bool clears = false, bool rounds_to_pages = true)
      : clears_(clears), rounds_to_pages_(rounds_to_pages) {}

  // What the driver would take for the request.
  [[nodiscard]] Bytes size_for(Bytes request) const {
    constexpr Bytes kHostPage = 4 * kKiB;
    return rounds_to_pages_ || request <= kPage ? block_size_for(request) : round_up(request, kHostPage);
  }
  // The rest of a block is slack.
  [[nodiscard]] Bytes occupied_by(const Block& block) const {
    return std::min(block.size, size_for(block.requested));
  }

  // Gives the segment's one free run. Throws std::bad_alloc with nothing changed.
  BlockId add_segment(Range range, SegmentKind kind);
  Range remove_segment(SegmentId id);

  [[nodiscard]] BlockId best_fit(Bytes size, const FitRules& rules) const {
    const BlockId part = size < kPage ? index_.best_part_of_page(size) : kNone;
    return part != kNone ? part : index_.best_pages(blocks_, segments_, size, rules);
  }
  // Takes a block of `size` bytes, as size_for() gives them, from the front of a free run. Call
  // blocks().reserve() first.
  BlockId carve(BlockId run, Bytes size);
  // Cuts `size` bytes off the front of a block. `id` keeps the rest and its place in any list.
  BlockId split_front(BlockId id, Bytes size);
  // Grows `id` over a neighbour that is in no list.
  void absorb(BlockId id, BlockId neighbour);

  // Counts what a block of this size in the segment could strand. carve() does so itself.
  void add_risk(SegmentId id, Bytes size) {
    const Bytes added = segments_[id].risk_added_by(size);
    segments_[id].at_risk += added;
    totals_.at_risk += added;
  }

  void make_live(BlockId id, Bytes requested, std::uint64_t serial, SiteId site);
  // Takes a block out of the totals. Its record must go to recycle() or an Occupancy.
  void end_life(const Block& block);
  // Makes a block that was used free or dirty, or retires it if another process may still see it.
  void recycle(BlockId id) { vacate(id, clears_); }
  // The same for one that was never handed out.
  void put_back(BlockId id) { vacate(id, false); }
  // A large block is then never reused. A small one is, as in the driver, until its page has emptied.
  // Throws std::bad_alloc with nothing changed.
  void mark_exported(BlockId id);
  [[nodiscard]] bool any_exported_pages() const { return !exported_pages_.empty(); }
  // No part of the segment is used again, and it is condemned once its blocks have been freed. It must have
  // no leased block.
  void seal(SegmentId id);

  // Moves up to `most_runs` dirty runs into a new batch, and adds them to `runs`, which must have the
  // capacity.
  void begin_clearing(bool shared_too, std::size_t most_runs, std::vector<Range>& runs);
  // The batches up to this one are clear.
  void finish_clearing(std::uint64_t batch);
  // Whether a run on the list could serve a block of this size once it is clear.
  [[nodiscard]] bool could_serve(DirtyRuns::List list, Bytes size, bool shares_segments) const;
  [[nodiscard]] const DirtyRuns& dirty() const { return dirty_; }
  DirtyRuns& dirty() { return dirty_; }

  // The live block that `address` points into. A direct block is found only by its start.
  [[nodiscard]] BlockId block_at(Address address);

  // The empty segments of a kind, the longest idle first.
  [[nodiscard]] const IndexList& empty(SegmentKind kind) const {
    return empty_[static_cast<std::size_t>(kind)];
  }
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

  void reserve_segment_record();
  void list_as_empty(SegmentId id);
  void unlist_as_empty(SegmentId id);
  void leave_free(BlockId id, const Segment& segment);
  void index_starts();
  void vacate(BlockId id, bool dirty);
  // Merges a block that is in no list into the free or the dirty runs. False if its page had to be retired.
  bool join_runs(BlockId id, BlockState state);
  void merge_neighbours(BlockId id, const Segment& segment, BlockState state);
  // Takes a vacant run out of the list that it is in.
  void unlist(BlockId id, const Segment& segment);
  // Makes one run, which is in no list, of a segment's vacant and retired ones.
  void unite_runs(Segment& segment);
  [[gnu::cold, gnu::noinline]] void retire(BlockId id);
  [[gnu::cold, gnu::noinline]] void condemn(SegmentId id);

  ArenaTotals totals_;
  BlockTable blocks_;
  Segments segments_;
  SegmentId spare_segment_ = kNone;
  std::array<IndexList, kSegmentKinds> empty_;
  std::uint64_t now_ = 0;
  StartIndex starts_;
  std::set<Address> exported_pages_;
  FreeIndex index_;
  DirtyRuns dirty_;
  bool clears_;
  bool rounds_to_pages_;
};

// Whether two neighbours may become one run: both are whole pages, or both lie in one page.
inline bool joinable(const Block& lower, const Block& upper) {
  return (lower.whole_pages() && upper.whole_pages()) || upper.address % kPage != 0;
}

}  // namespace cupool
