#include "pool/heap/free_index.h"

namespace cupool {

void FreeIndex::make_room(const Segment& segment) {
  const std::uint32_t bins = bin_of(segment.range.size) + 1;
  shelves_[kSmallShelf].make_room(SizeBins::kMostBins);
  shelves_[segment.size_class].make_room(bins);
  Block whole;
  whole.size = segment.range.size;
  shelves_[shelf_of(whole, segment)].make_room(bins);
}

BlockId FreeIndex::smallest_on(std::uint32_t shelf, const BlockTable& blocks, Bytes size) const {
  // Segments that are never split share a bin with other sizes. This bounds the search among them.
  constexpr int kTries = 32;
  const std::uint32_t bin = bin_of(size);
  BlockId id = shelves_[shelf].first_from(bin);
  for (int tries = 0; id != kNone && blocks[id].size < size; ++tries) {
    id = tries < kTries && blocks[id].next != kNone ? blocks[id].next : shelves_[shelf].first_from(bin + 1);
  }
  // A segment too large to split is wasted beyond the request.
  const bool wasteful =
      id != kNone && blocks[id].size > kMaxCarvedSegment && blocks[id].size - size > size / 8;
  return wasteful ? kNone : id;
}

BlockId FreeIndex::best_pages(const BlockTable& blocks, const Segments& segments, Bytes size,
                              const FitRules& rules) const {
  const Bytes pages = round_up(size, kPage);
  BlockId best = kNone;
  Bytes best_size = ~Bytes{0};
  const auto consider = [&](std::uint32_t shelf, Bytes largest) {
    const BlockId id =
        shelves_[shelf].empty() ? kNone : smallest_on(shelf, blocks, shelf == kUnsplitShelf ? size : pages);
    if (id == kNone || blocks[id].size >= best_size || blocks[id].size > largest) return;
    const Segment& segment = segments[blocks[id].segment];
    const bool carves = shelf == kPreallocatedShelf ? rules.carve_preallocated : rules.carve;
    if (carves ? segment.risk_added_by(size) > rules.most_risk : segment.range.size != size) return;
    best = id;
    best_size = blocks[id].size;
  };
  // Ties go to what comes first here, which leaves empty segments whole and releasable.
  consider(kPreallocatedShelf, best_size);
  const std::uint32_t last_class = size_class(rules.largest_segment);
  for (std::uint32_t shelf = size_class(pages + kPage); shelf <= last_class; ++shelf)
    consider(shelf, best_size);
  consider(kEmptyShelf, rules.largest_empty);
  // The rest of such a segment serves no one, so it is never more than the block itself.
  if (size >= kPage) consider(kUnsplitShelf, std::min(rules.largest_empty, 2 * size));
  return best;
}

}  // namespace cupool
