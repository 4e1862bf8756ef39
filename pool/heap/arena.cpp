#include "pool/heap/arena.h"

#include <algorithm>
#include <utility>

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
  if (segment.reusable()) {
    segment.size_class = FreeIndex::size_class(range.size);
    index_.make_room(segment);
  }
  blocks_.reserve();
  reserve_segment_record();

  const SegmentId id = spare_segment_;
  if (segment.reusable()) starts_.add(id, segment);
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
  if (segment.holds_slack()) totals_.slack += range.size;
  ++totals_.segments;
  return segment.first;
}

Range Arena::remove_segment(SegmentId id) {
  Segment& segment = segments_[id];
  unlist_as_empty(id);
  unite_runs(segment);
  blocks_.destroy(segment.first);
  starts_.remove(segment);
  totals_.reserved -= segment.range.size;
  if (segment.kind == SegmentKind::preallocated) totals_.preallocated -= segment.range.size;
  if (segment.holds_slack()) totals_.slack -= segment.range.size;
  --totals_.segments;
  segment.kind = SegmentKind::spare;
  segment.next = spare_segment_;
  spare_segment_ = id;
  return segment.range;
}

void Arena::list_as_empty(SegmentId id) {
  Segment& segment = segments_[id];
  segment.empty_since = now_;
  totals_.at_risk -= std::exchange(segment.at_risk, 0);
  IndexList& list = empty_[static_cast<std::size_t>(segment.kind)];
  list.insert_after(segments_, list.tail, id);
  (segment.kind == SegmentKind::preallocated ? totals_.unused_preallocated : totals_.cached) +=
      segment.range.size;
}

void Arena::unlist_as_empty(SegmentId id) {
  const Segment& segment = segments_[id];
  empty_[static_cast<std::size_t>(segment.kind)].remove(segments_, id);
  (segment.kind == SegmentKind::preallocated ? totals_.unused_preallocated : totals_.cached) -=
      segment.range.size;
}

void Arena::leave_free(BlockId id, const Segment& segment) {
  blocks_[id].state = BlockState::free;
  if (segment.reusable()) index_.insert(blocks_, id, segment);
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
  front.flags = 0;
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
  add_risk(block.segment, size);
  if (segment.reusable()) index_.remove(blocks_, block, segment);
  if (segment.splits()) {
    // A small block takes a page first, so that what is left is whole pages and a part of one page.
    for (const Bytes cut : {round_up(size, kPage), block_size_for(size)}) {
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
  starts_.set(segments_[block.segment], block, true);
  const Bytes occupied = occupied_by(block);
  totals_.occupied += occupied;
  if (segments_[block.segment].holds_slack()) totals_.slack -= occupied;
  totals_.allocated += requested;
  ++totals_.live_blocks;
}

void Arena::end_life(const Block& block) {
  starts_.set(segments_[block.segment], block, false);
  const Bytes occupied = occupied_by(block);
  totals_.occupied -= occupied;
  if (segments_[block.segment].holds_slack()) totals_.slack += occupied;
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

void Arena::unlist(BlockId id, const Segment& segment) {
  const Block& run = blocks_[id];
  if (run.state != BlockState::free) {
    dirty_.remove(blocks_, id, DirtyRuns::list_of(run, segment));
  } else if (segment.reusable()) {
    index_.remove(blocks_, run, segment);
  }
}

void Arena::unite_runs(Segment& segment) {
  const BlockId first = segment.first;
  for (BlockId part = first; part != kNone; part = blocks_[first].above) {
    if (vacant(blocks_[part].state)) unlist(part, segment);
    if (part != first) absorb(first, part);
  }
}

void Arena::merge_neighbours(BlockId id, const Segment& segment, BlockState state) {
  const Block& block = blocks_[id];
  const auto merge = [&](BlockId neighbour, bool is_below) {
    if (neighbour == kNone) return;
    const Block& other = blocks_[neighbour];
    if (other.state != state || !(is_below ? joinable(other, block) : joinable(block, other))) return;
    unlist(neighbour, segment);
    absorb(id, neighbour);
  };
  merge(block.below, true);
  merge(block.above, false);
}

bool Arena::join_runs(BlockId id, BlockState state) {
  Block& block = blocks_[id];
  Segment& segment = segments_[block.segment];
  const Address page = block.address / kPage * kPage;
  const bool was_part_of_page = !block.whole_pages();
  merge_neighbours(id, segment, state);
  if (was_part_of_page && block.whole_pages()) {
    if (segment.has_exported_pages && exported_pages_.erase(page) != 0) {
      segment.busy_bytes += block.size;
      retire(id);
      return false;
    }
    merge_neighbours(id, segment, state);
  }
  block.state = state;
  if (state == BlockState::free) {
    leave_free(id, segment);
  } else {
    dirty_.add(blocks_, id, DirtyRuns::list_of(block, segment));
  }
  return true;
}

void Arena::vacate(BlockId id, bool dirty) {
  Block& block = blocks_[id];
  Segment& segment = segments_[block.segment];
  if ((std::exchange(block.flags, 0) & kExported) != 0 || segment.sealed) return retire(id);
  segment.busy_bytes -= block.size;
  if (dirty && block.whole_pages()) dirty_.note_large_block();
  if (!join_runs(id, dirty && segment.reusable() ? BlockState::dirty : BlockState::free)) return;
  if (segment.busy_bytes != segment.retired_bytes) return;
  if (segment.empty() && !segment.has_exported_pages) {
    list_as_empty(block.segment);
  } else {
    condemn(block.segment);
  }
}

void Arena::begin_clearing(bool shared_too, std::size_t most_runs, std::vector<Range>& runs) {
  dirty_.begin_batch();
  for (const DirtyRuns::List list : {DirtyRuns::kDirty, DirtyRuns::kShared}) {
    if (list == DirtyRuns::kShared && !shared_too) return;
    while (runs.size() < most_runs && dirty_.first(list) != kNone) {
      // The newest run comes first, since a large block should not wait behind small ones.
      const BlockId id = runs.empty() ? dirty_.last(list) : dirty_.first(list);
      runs.push_back({blocks_[id].address, blocks_[id].size});
      dirty_.remove(blocks_, id, list);
      dirty_.add(blocks_, id, DirtyRuns::kClearing);
    }
  }
}

void Arena::finish_clearing(std::uint64_t batch) {
  for (BlockId id = kNone; (id = dirty_.first(DirtyRuns::kClearing)) != kNone && blocks_[id].tick <= batch;) {
    dirty_.remove(blocks_, id, DirtyRuns::kClearing);
    join_runs(id, BlockState::free);
  }
}

bool Arena::could_serve(DirtyRuns::List list, Bytes size, bool shares_segments) const {
  for (BlockId id = dirty_.first(list); id != kNone; id = blocks_[id].next) {
    const Segment& segment = segments_[blocks_[id].segment];
    // A run merges with its free neighbours, so it is the segment that has to be large enough.
    const bool whole_only = size < kPage || !shares_segments;
    if (whole_only && segment.kind != SegmentKind::preallocated ? segment.range.size == std::max(size, kPage)
                                                                : segment.range.size >= size)
      return true;
  }
  return false;
}

void Arena::seal(SegmentId id) {
  Segment& segment = segments_[id];
  if (!segment.reusable() || std::exchange(segment.sealed, true)) return;
  if (segment.empty()) {
    unlist_as_empty(id);
    return condemn(id);
  }
  for (BlockId part = segment.first; part != kNone; part = blocks_[part].above) {
    if (!vacant(blocks_[part].state)) continue;
    unlist(part, segment);
    segment.busy_bytes += blocks_[part].size;
    retire(part);
  }
}

void Arena::mark_exported(BlockId id) {
  Block& block = blocks_[id];
  Segment& segment = segments_[block.segment];
  if (!segment.reusable()) return;
  if (block.whole_pages()) {
    block.flags |= kExported;
  } else {
    exported_pages_.insert(block.address / kPage * kPage);
    // The segment's dirty runs go on another list from now on.
    for (BlockId part = segment.first; !segment.has_exported_pages && part != kNone;
         part = blocks_[part].above) {
      if (blocks_[part].state != BlockState::dirty) continue;
      dirty_.remove(blocks_, part, DirtyRuns::kDirty);
      dirty_.add(blocks_, part, DirtyRuns::kShared);
    }
    segment.has_exported_pages = true;
  }
}

// A segment with nothing in it but retired blocks is condemned.
void Arena::retire(BlockId id) {
  Block& block = blocks_[id];
  Segment& segment = segments_[block.segment];
  block.state = BlockState::retired;
  segment.retired_bytes += block.size;
  totals_.retired += block.size;
  if (segment.busy_bytes == segment.retired_bytes) condemn(block.segment);
}

void Arena::condemn(SegmentId id) {
  Segment& segment = segments_[id];
  unite_runs(segment);
  blocks_[segment.first].state = BlockState::free;
  if (segment.has_exported_pages) {
    exported_pages_.erase(exported_pages_.lower_bound(segment.range.base),
                          exported_pages_.lower_bound(segment.range.base + segment.range.size));
  }
  if (segment.kind == SegmentKind::preallocated) {
    totals_.preallocated -= segment.range.size;
    totals_.slack += segment.range.size;
  }
  totals_.retired -= segment.retired_bytes;
  segment.kind = SegmentKind::condemned;
  segment.busy_bytes = segment.retired_bytes = 0;
  list_as_empty(id);
}

void Arena::index_starts() {
  starts_.begin_keeping();
  for (BlockId id = 0; id < blocks_.capacity(); ++id) {
    if (const Block& block = blocks_[id]; in_use(block.state))
      starts_.set(segments_[block.segment], block, true);
  }
}

BlockId Arena::block_at(Address address) {
  const auto if_it_holds = [&](BlockId id) {
    const bool holds = id != kNone && blocks_[id].state == BlockState::live &&
                       address - blocks_[id].address < blocks_[id].requested;
    return holds ? id : kNone;
  };
  if (const BlockId id = if_it_holds(blocks_.find(address)); id != kNone) return id;
  const SegmentId near = starts_.segment_near(address);
  if (near == kNone) return kNone;
  if (!starts_.kept()) index_starts();
  const Segment& segment = segments_[near];
  const BlockId id = if_it_holds(blocks_.find(starts_.start_before(segment, address)));
  if (id != kNone || segment.range.size == kPage) return id;
  // A small block in a larger segment has no bit, and starts in the same page.
  for (Bytes back = address % kUnit; back <= std::min(address % kPage, kLargestSmall); back += kUnit) {
    if (const BlockId start = blocks_.find(address - back); start != kNone) return if_it_holds(start);
  }
  return kNone;
}

}  // namespace cupool
