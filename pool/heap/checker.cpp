#include "pool/heap/checker.h"

#include <algorithm>

#include "config/text.h"

namespace cupool {
namespace {

class Checker {
 public:
  Checker(const Arena& arena, const Occupancy& occupancy)
      : arena_(arena), occupancy_(occupancy), blocks_(arena.blocks()) {}

  std::vector<std::string> run() {
    std::vector<Range> ranges;
    for (SegmentId id = 0; id < arena_.segment_capacity(); ++id) {
      if (arena_.segment(id).kind == SegmentKind::spare) continue;
      check_segment(id);
      // A direct block's address may be the driver's to give again while its free is still under way.
      if (arena_.segment(id).kind != SegmentKind::direct) ranges.push_back(arena_.segment(id).range);
    }
    std::ranges::sort(ranges, {}, &Range::base);
    for (std::size_t at = 1; at < ranges.size(); ++at) {
      expect(ranges[at - 1].base + ranges[at - 1].size <= ranges[at].base, "segments overlap",
             ranges[at].base);
    }
    check_free_index();
    check_empty_lists();
    check_occupancy();
    check_dirty_runs();
    expect(recount_ == arena_.totals(), "byte totals differ from a recount");
    return std::move(violations_);
  }

 private:
  bool expect(bool holds, const char* otherwise, Address where = 0) {
    constexpr std::size_t kMostListed = 32;
    if (!holds && violations_.size() < kMostListed) {
      violations_.push_back(where == 0 ? otherwise : otherwise + (" at " + hexadecimal(where)));
    }
    return holds;
  }

  // Visits a chain of blocks, and stops at a link that is out of range or circles.
  template <typename Visit>
  void walk(BlockId id, BlockId Block::*back, BlockId Block::*forward, const char* broken, Visit visit) {
    for (BlockId last = kNone; id != kNone; last = id, id = blocks_[id].*forward) {
      if (!expect(id < blocks_.capacity() && blocks_[id].*back == last, broken)) return;
      visit(id, blocks_[id]);
    }
  }

  void check_segment(SegmentId id) {
    const Segment& segment = arena_.segment(id);
    Address end = segment.range.base;
    Bytes busy = 0;
    Bytes retired = 0;
    const Block* lower = nullptr;
    walk(segment.first, &Block::below, &Block::above, "broken neighbour link",
         [&](BlockId at, const Block& block) {
           expect(block.address >= end, "blocks overlap", block.address);
           expect(block.address <= end, "gap before block", block.address);
           expect(block.segment == id, "block names another segment", block.address);
           const bool both_free =
               lower != nullptr && lower->state == BlockState::free && block.state == BlockState::free;
           expect(!both_free || !joinable(*lower, block), "unmerged free neighbours", block.address);
           check_block(at, block, segment);
           if (!vacant(block.state)) busy += block.size;
           if (block.state == BlockState::retired) retired += block.size;
           end = block.address + block.size;
           lower = &block;
         });
    expect(end == segment.range.base + segment.range.size, "live plus free does not equal the segment",
           segment.range.base);
    expect(busy == segment.busy_bytes && retired == segment.retired_bytes,
           "segment's counts differ from a recount", segment.range.base);
    const bool preallocated = segment.kind == SegmentKind::preallocated;
    recount_.reserved += segment.range.size;
    if (preallocated) recount_.preallocated += segment.range.size;
    if (busy == 0) (preallocated ? recount_.unused_preallocated : recount_.cached) += segment.range.size;
    if (segment.holds_slack()) recount_.slack += segment.range.size;
    recount_.at_risk += segment.at_risk;
    recount_.retired += retired;
    ++recount_.segments;
  }

  void check_block(BlockId id, const Block& block, const Segment& segment) {
    const Bytes step = block.whole_pages() ? kPage : kUnit;
    const bool in_shape = block.size != 0 && block.size % step == 0 && block.address % step == 0 &&
                          (block.whole_pages() || block.address % kPage + block.size <= kPage);
    expect(in_shape || !segment.splits(), "block is misaligned", block.address);
    expect(block.state != BlockState::spare, "spare record inside a segment", block.address);
    expect(block.state != BlockState::leased, "block of a lease that has ended", block.address);
    if (block.state == BlockState::free && segment.reusable()) ++free_runs_;
    if (block.state == BlockState::pending) ++pending_blocks_;
    if (block.state == BlockState::dirty || block.state == BlockState::clearing) dirty_bytes_ += block.size;
    if (block.state == BlockState::live) {
      expect(blocks_.find(block.address) == id, "live block is missing from the address index",
             block.address);
    }
    if (in_use(block.state)) {
      expect(block.requested <= block.size, "block is smaller than its request", block.address);
      expect(segment.risk_added_by(arena_.occupied_by(block)) == 0, "block could strand more than is counted",
             block.address);
      recount_.occupied += arena_.occupied_by(block);
      if (segment.holds_slack()) recount_.slack -= arena_.occupied_by(block);
      recount_.allocated += block.requested;
      ++recount_.live_blocks;
    }
  }

  void check_free_index() {
    std::uint64_t listed = 0;
    Bytes in_small_holes = 0;
    for (std::uint32_t shelf = 0; shelf < FreeIndex::kShelves; ++shelf) {
      const SizeBins& bins = arena_.index().shelf(shelf);
      BlockId next_filled = kNone;
      for (std::uint32_t bin = bins.size(); bin-- != 0;) {
        if (bins.head(bin) != kNone) next_filled = bins.head(bin);
        expect(bins.first_from(bin) == next_filled, "free index bitmap disagrees with its lists");
        walk(bins.head(bin), &Block::previous, &Block::next, "broken free list",
             [&](BlockId, const Block& run) {
               ++listed;
               in_small_holes += FreeIndex::bytes_if_small_hole(run);
               expect(run.state == BlockState::free && run.segment < arena_.segment_capacity() &&
                          FreeIndex::shelf_of(run, arena_.segment(run.segment)) == shelf &&
                          FreeIndex::bin_of(run.size) == bin,
                      "free index lists a block wrongly", run.address);
             });
      }
    }
    expect(listed == free_runs_ && in_small_holes == arena_.index().bytes_in_small_holes(),
           "free index differs from a recount");
  }

  void check_empty_lists() {
    const auto bytes_from = [&](SegmentId id) {
      Bytes bytes = 0;
      for (SegmentId last = kNone; id != kNone; last = id, id = arena_.segment(id).next) {
        if (id >= arena_.segment_capacity() || arena_.segment(id).previous != last) return ~Bytes{0};
        bytes += arena_.segment(id).range.size;
      }
      return bytes;
    };
    const auto bytes_of = [&](SegmentKind kind) { return bytes_from(arena_.empty(kind).head); };
    const Bytes cached = bytes_of(SegmentKind::condemned) + bytes_of(SegmentKind::pooled);
    expect(cached == recount_.cached && bytes_of(SegmentKind::preallocated) == recount_.unused_preallocated,
           "list of empty segments differs from a recount");
  }

  void check_occupancy() {
    std::uint64_t listed = 0;
    Bytes bytes = 0;
    const auto check_queue = [&](Lane lane, const Occupancy::Queue& queue) {
      Tick last = 0;
      std::size_t count = 0;
      walk(queue.by_tick.head, &Block::previous, &Block::next, "broken pending list",
           [&](BlockId id, const Block& block) {
             expect(block.state == BlockState::pending && block.lane == lane,
                    "pending block is on the wrong lane", block.address);
             expect(block.tick >= last && block.tick <= occupancy_.now(), "pending block is out of order",
                    block.address);
             expect(lane == kContextLane || queue.by_size.contains({block.size, block.tick, id}),
                    "pending block is missing from its size index", block.address);
             last = block.tick;
             bytes += block.size;
             ++count;
           });
      expect(lane == kContextLane || count == queue.by_size.size(),
             "pending size index differs from a recount");
      listed += count;
    };
    check_queue(kContextLane, occupancy_.context_queue());
    for (const auto& [lane, queue] : occupancy_.stream_queues()) check_queue(lane, queue);
    expect(listed == pending_blocks_ && listed == occupancy_.pending_blocks() &&
               bytes == occupancy_.pending_bytes(),
           "pending totals differ from a recount");
  }

  void check_dirty_runs() {
    const DirtyRuns& dirty = arena_.dirty();
    for (const DirtyRuns::List list : {DirtyRuns::kDirty, DirtyRuns::kShared, DirtyRuns::kClearing}) {
      Bytes bytes = 0;
      walk(dirty.first(list), &Block::previous, &Block::next, "broken dirty list",
           [&](BlockId, const Block& run) {
             expect(vacant(run.state) && run.state != BlockState::free &&
                        run.segment < arena_.segment_capacity() &&
                        DirtyRuns::list_of(run, arena_.segment(run.segment)) == list,
                    "dirty run is on the wrong list", run.address);
             bytes += run.size;
           });
      expect(bytes == dirty.bytes(list), "dirty list differs from a recount");
    }
    expect(dirty_bytes_ == dirty.bytes(), "dirty run is on no list");
  }

  const Arena& arena_;
  const Occupancy& occupancy_;
  const BlockTable& blocks_;
  ArenaTotals recount_;
  std::uint64_t free_runs_ = 0;
  std::uint64_t pending_blocks_ = 0;
  Bytes dirty_bytes_ = 0;
  std::vector<std::string> violations_;
};

}  // namespace

std::vector<std::string> find_violations(const Arena& arena, const Occupancy& occupancy) {
  return Checker(arena, occupancy).run();
}

}  // namespace cupool
