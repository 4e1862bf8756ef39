// Every reusable run, filed so that the best fit is found without a scan.
//
// Runs are shelved apart where the rules for taking them differ: parts of a page, empty segments,
// segments that are never split, preallocated memory, and holes by the size class of their segment.
#pragma once

#include <array>

#include "pool/heap/size_bins.h"

namespace cupool {

using Segments = Slab<Segment, 256>;

// How much of the memory around a block its placement may tie up.
struct FitRules {
  Bytes largest_segment = 0;  // Of a segment to take a hole from.
  Bytes largest_empty = 0;    // Of an empty segment to start on.
  Bytes most_risk = 0;        // That the block may add to its segment's.
  bool carve = true;          // Otherwise it takes only a whole segment of its own size.
  bool carve_preallocated = carve;
};

class FreeIndex {
 public:
  // One for each power of two from a page to the largest segment that is ever split.
  static constexpr std::uint32_t kClasses = std::bit_width(kMaxCarvedSegment / kPage);
  static constexpr std::uint32_t kSmallShelf = kClasses;
  static constexpr std::uint32_t kEmptyShelf = kClasses + 1;
  static constexpr std::uint32_t kPreallocatedShelf = kClasses + 2;
  static constexpr std::uint32_t kUnsplitShelf = kClasses + 3;
  static constexpr std::uint32_t kShelves = kClasses + 4;

  // A lease needs a run of at least this size.
  static constexpr Bytes kBeyondSmallHole = 256 * kKiB;
  static Bytes bytes_if_small_hole(const Block& run) { return run.size < kBeyondSmallHole ? run.size : 0; }

  // Class n holds segments of up to 2^n pages.
  static std::uint8_t size_class(Bytes segment_size) {
    return static_cast<std::uint8_t>(std::min<Bytes>(std::bit_width(segment_size / kPage - 1), kClasses - 1));
  }
  static std::uint32_t shelf_of(const Block& run, const Segment& segment) {
    if (!run.whole_pages()) return kSmallShelf;
    if (segment.kind == SegmentKind::preallocated) return kPreallocatedShelf;
    if (!segment.splits()) return kUnsplitShelf;
    return run.size == segment.range.size ? kEmptyShelf : segment.size_class;
  }
  // Exact up to the largest segment that is ever split, and 128 MiB wide above.
  static std::uint32_t bin_of(Bytes size) {
    if (size < kPage) return static_cast<std::uint32_t>(size / kUnit);
    return size / kPage <= kExactBins ? static_cast<std::uint32_t>(size / kPage) : wide_bin_of(size / kPage);
  }

  // Allocates the bins that runs of this segment can need.
  void make_room(const Segment& segment);

  void insert(BlockTable& blocks, BlockId id, const Segment& segment) {
    in_small_holes_ += bytes_if_small_hole(blocks[id]);
    shelves_[shelf_of(blocks[id], segment)].insert(blocks, bin_of(blocks[id].size), id);
  }
  void remove(BlockTable& blocks, const Block& run, const Segment& segment) {
    in_small_holes_ -= bytes_if_small_hole(run);
    shelves_[shelf_of(run, segment)].remove(blocks, bin_of(run.size), run);
  }

  [[nodiscard]] BlockId best_part_of_page(Bytes size) const {
    return shelves_[kSmallShelf].first_from(bin_of(size));
  }
  [[nodiscard]] BlockId best_pages(const BlockTable& blocks, const Segments& segments, Bytes size,
                                   const FitRules& rules) const;
  [[nodiscard]] Bytes bytes_in_small_holes() const { return in_small_holes_; }
  [[nodiscard]] const SizeBins& shelf(std::uint32_t which) const { return shelves_.at(which); }

 private:
  static constexpr Bytes kExactBins = kMaxCarvedSegment / kPage;
  [[gnu::cold, gnu::noinline]] static std::uint32_t wide_bin_of(Bytes pages) {
    const Bytes bin = kExactBins + 1 + (pages - kExactBins) / (128 * kMiB / kPage);
    return static_cast<std::uint32_t>(std::min<Bytes>(bin, SizeBins::kMostBins - 1));
  }
  [[nodiscard]] BlockId smallest_on(std::uint32_t shelf, const BlockTable& blocks, Bytes size) const;

  Bytes in_small_holes_ = 0;
  std::array<SizeBins, kShelves> shelves_;
};

}  // namespace cupool
