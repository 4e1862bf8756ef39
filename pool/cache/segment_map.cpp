#include "pool/cache/segment_map.h"

namespace cupool {
namespace {

BlockState shown_state(BlockState state) {
  if (vacant(state)) return BlockState::free;
  return in_use(state) || state == BlockState::leased ? BlockState::live : state;
}

}  // namespace

std::vector<MappedSegment> map_segments(const Arena& arena, std::size_t most) {
  std::vector<const Segment*> segments;
  for (SegmentId id = 0; id < arena.segment_capacity(); ++id) {
    if (arena.segment(id).kind != SegmentKind::spare) segments.push_back(&arena.segment(id));
  }
  std::ranges::sort(segments, {}, [](const Segment* segment) { return segment->range.base; });
  segments.resize(std::min(segments.size(), most));

  std::vector<MappedSegment> map;
  std::size_t runs_left = 2 * most;
  for (const Segment* segment : segments) {
    std::vector<MappedSegment::Run>& runs =
        map.emplace_back(MappedSegment{segment->range, segment->busy_bytes, {}}).runs;
    for (BlockId id = segment->first; id != kNone; id = arena.blocks()[id].above) {
      const Block& block = arena.blocks()[id];
      if (runs.empty() || runs.back().state != shown_state(block.state)) {
        if (runs_left == 0) break;
        --runs_left;
        runs.push_back({{block.address, 0}, shown_state(block.state)});
      }
      runs.back().range.size += block.size;
    }
  }
  return map;
}

void PeakMap::take(const Arena& arena) noexcept {
  // A pool that grows to any size takes fewer than 200 maps.
  constexpr Bytes kPartPerStep = 16;
  // A map of this many blocks holds the pool's lock for a fraction of a millisecond.
  constexpr std::size_t kMostBlocks = 4096;
  const ArenaTotals& totals = arena.totals();
  next_at_ = totals.occupied + std::max(totals.occupied / kPartPerStep, kPage);
  occupied_ = totals.occupied;
  segments_.clear();
  try {
    if (totals.live_blocks + totals.segments <= kMostBlocks) segments_ = map_segments(arena, kMostBlocks);
  } catch (const std::bad_alloc&) {
    return;  // The report goes without.
  }
}

}  // namespace cupool
