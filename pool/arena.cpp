#include "pool/arena.h"

#include <algorithm>

namespace cupool {

void Arena::reserve_segment_record() {
  if (spare_segment_ != kNone) return;
  const SegmentId first_new = std::max(segments_.size(), kNone + 1);
  segments_.grow_to(segments_.size() + 1);
  for (SegmentId id = segments_.size() - 1; id >= first_new; --id) {
    segments_[id].next = spare_segment_;
    spare_segment_ = id;
  }
}

BlockId Arena::add_segment(Range range, SegmentKind kind) {
  Segment segment{.range = range, .kind = kind};
  if (reusable(segment)) {
    segment.size_class = FreeIndex::size_class(range.size);
    index_.make_room(segment);
  }
  blocks_.reserve();
  reserve_segment_record();

  const SegmentId id = spare_segment_;
  spare_segment_ = segments_[id].next;
  segment.first = blocks_.create();
  segments_[id] = segment;
  Block& run = blocks_[segment.first] = Block();
  run.address = range.base;
  run.size = range.size;
  run.segment = id;
  leave_free(segment.first, segment);
  list_as_empty(id);
  totals_.reserved += range.size;
  if (kind == SegmentKind::preallocated) totals_.preallocated += range.size;
  ++totals_.segments;
  largest_segment_ = std::max(largest_segment_, range.size);
  return segment.first;
}

Range Arena::remove_segment(SegmentId id) {
  Segment& segment = segments_[id];
  unlist_as_empty(id);
  if (reusable(segment)) index_.remove(blocks_, blocks_[segment.first], segment);
  blocks_.destroy(segment.first);
  totals_.reserved -= segment.range.size;
  if (segment.kind == SegmentKind::preallocated) totals_.preallocated -= segment.range.size;
  --totals_.segments;
  segment.kind = SegmentKind::spare;
  segment.next = spare_segment_;
  spare_segment_ = id;
  return segment.range;
}

void Arena::list_as_empty(SegmentId id) {
  Segment& segment = segments_[id];
  segment.empty_since = now_;
  if (segment.kind == SegmentKind::preallocated) {
    unused_preallocated_.insert_after(segments_, kNone, id);
    totals_.unused_preallocated += segment.range.size;
  } else {
    cached_.insert_after(segments_, segment.condemned ? kNone : cached_.tail, id);
    totals_.cached += segment.range.size;
  }
}

void Arena::unlist_as_empty(SegmentId id) {
  const Segment& segment = segments_[id];
  const bool preallocated = segment.kind == SegmentKind::preallocated;
  (preallocated ? unused_preallocated_ : cached_).remove(segments_, id);
  (preallocated ? totals_.unused_preallocated : totals_.cached) -= segment.range.size;
}

void Arena::leave_free(BlockId id, const Segment& segment) {
  blocks_[id].state = BlockState::free;
  if (reusable(segment)) index_.insert(blocks_, id, segment);
}

BlockId Arena::split_front(BlockId id, Bytes size) {
  const BlockId front_id = blocks_.create();
  Block& rest = blocks_[id];
  Block& front = blocks_[front_id];
  front.address = rest.address;
  front.size = size;
  front.segment = rest.segment;
  front.below = rest.below;
  front.above = id;
  (rest.below == kNone ? segments_[rest.segment].first : blocks_[rest.below].above) = front_id;
  rest.below = front_id;
  rest.address += size;
  rest.size -= size;
  return front_id;
}

BlockId Arena::carve(BlockId run, Bytes size) {
  const Block& block = blocks_[run];
  Segment& segment = segments_[block.segment];
  if (segment.empty()) unlist_as_empty(block.segment);
  if (reusable(segment)) index_.remove(blocks_, block, segment);
  if (reusable(segment) && segment.range.size <= kMaxCarvedSegment) {
    // A small block takes a page first, so that what is left is whole pages and a part of one page.
    for (const Bytes cut : {round_up(size, kPage), size}) {
      if (blocks_[run].size <= cut) continue;
      const BlockId front = split_front(run, cut);
      leave_free(run, segment);
      run = front;
    }
  }
  segment.busy_bytes += blocks_[run].size;
  return run;
}

void Arena::make_live(BlockId id, Bytes requested, std::uint64_t serial, SiteId site) {
  Block& block = blocks_[id];
  block.state = BlockState::live;
  block.requested = requested;
  block.serial = serial;
  block.site = site;
  block.flags = 0;
  blocks_.index(id);
  totals_.occupied += block.size;
  totals_.allocated += requested;
  ++totals_.live_blocks;
}

void Arena::end_life(const Block& block) {
  totals_.occupied -= block.size;
  totals_.allocated -= block.requested;
  --totals_.live_blocks;
}

void Arena::absorb(BlockId id, BlockId neighbour) {
  Block& block = blocks_[id];
  const Block& other = blocks_[neighbour];
  if (block.above == neighbour) {
    block.above = other.above;
    if (block.above != kNone) blocks_[block.above].below = id;
  } else {
    block.address = other.address;
    block.below = other.below;
    (block.below == kNone ? segments_[block.segment].first : blocks_[block.below].above) = id;
  }
  block.size += other.size;
  blocks_.destroy(neighbour);
}

void Arena::merge_free_neighbours(BlockId id, const Segment& segment) {
  const Block& block = blocks_[id];
  const auto merge = [&](BlockId neighbour, bool is_below) {
    if (neighbour == kNone) return;
    const Block& other = blocks_[neighbour];
    if (other.state != BlockState::free || !(is_below ? joinable(other, block) : joinable(block, other)))
      return;
    index_.remove(blocks_, other, segment);
    absorb(id, neighbour);
  };
  merge(block.below, true);
  merge(block.above, false);
}

void Arena::recycle(BlockId id) {
  const Block& block = blocks_[id];
  Segment& segment = segments_[block.segment];
  segment.busy_bytes -= block.size;
  const bool was_part_of_page = !block.whole_pages();
  merge_free_neighbours(id, segment);
  if (was_part_of_page && block.whole_pages()) merge_free_neighbours(id, segment);
  leave_free(id, segment);
  if (segment.empty()) {
    list_as_empty(block.segment);
  } else if (segment.busy_bytes == segment.retired_bytes) {
    condemn(block.segment);
  }
}

void Arena::retire(BlockId id) {
  Block& block = blocks_[id];
  Segment& segment = segments_[block.segment];
  block.state = BlockState::retired;
  segment.retired_bytes += block.size;
  if (segment.busy_bytes == segment.retired_bytes) condemn(block.segment);
}

void Arena::condemn(SegmentId id) {
  Segment& segment = segments_[id];
  const BlockId first = segment.first;
  for (BlockId part = first; part != kNone; part = blocks_[first].above) {
    if (blocks_[part].state == BlockState::free) index_.remove(blocks_, blocks_[part], segment);
    if (part != first) absorb(first, part);
  }
  blocks_[first].state = BlockState::free;
  if (segment.kind == SegmentKind::preallocated) totals_.preallocated -= segment.range.size;
  segment.kind = SegmentKind::cached;
  segment.condemned = true;
  segment.busy_bytes = segment.retired_bytes = 0;
  list_as_empty(id);
}

BlockId Arena::block_at(Address address) const {
  const auto nearest_start = [&](Bytes step, Bytes reach) {
    const Address from = address / step * step;
    for (Bytes back = 0; back <= reach && back <= from; back += step) {
      const BlockId id = blocks_.find(from - back);
      if (id != kNone) return id;
    }
    return kNone;
  };
  // Probing back for the start costs nothing on the allocation path, and is bounded by the block's size.
  const auto holds_it = [&](BlockId id) {
    return id != kNone && blocks_[id].state == BlockState::live &&
           address - blocks_[id].address < blocks_[id].requested;
  };
  BlockId id = blocks_.find(address);
  if (!holds_it(id)) id = nearest_start(kPage, largest_segment_);
  if (!holds_it(id)) id = nearest_start(kUnit, std::min(address % kPage, kLargestSmall));
  return holds_it(id) ? id : kNone;
}

}  // namespace cupool
