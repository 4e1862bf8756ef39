#include "pool/heap/occupancy.h"

#include <algorithm>

namespace cupool {
namespace {

// What a lane follows only opens chances for reuse, so it may be forgotten to bound time and memory.
constexpr std::size_t kMostLanes = 1024;
constexpr std::size_t kMostFollowed = 64;
constexpr int kMostCandidates = 16;
// An event costs about as much as three frees, so at this rate it is not noticed.
constexpr Bytes kFreesPerBatch = 256;
// Bounds the records that a host which runs far ahead of the GPU can leave pending.
constexpr std::uint64_t kMostPendingFrees = 16384;

Occupancy::BySize::value_type key_of(const Arena& arena, BlockId id) {
  return {arena.blocks()[id].size, arena.blocks()[id].tick, id};
}

}  // namespace

Tick Occupancy::add(Arena& arena, BlockId id, Lane lane, std::uint32_t frees) {
  Queue& queue = lane == kContextLane ? context_ : streams_[lane];
  BySize::node_type entry;
  if (lane != kContextLane) entry = queue.by_size.extract(queue.by_size.emplace(0, 0, kNone).first);

  Block& block = arena.blocks()[id];
  block.state = BlockState::pending;
  block.lane = lane;
  block.frees = frees;
  block.tick = ++clock_;
  pending_bytes_ += block.size;
  ++pending_blocks_;
  if (lane == kContextLane) {
    frees_on_context_lane_ += frees;
    batch_weight_ += std::max(block.size, kBatchBytes / kFreesPerBatch * frees);
  } else {
    merge_pending_neighbours(arena, queue, id);
    entry.value() = key_of(arena, id);
    queue.by_size.insert(std::move(entry));
  }
  queue.by_tick.insert_after(arena.blocks(), queue.by_tick.tail, id);
  return clock_;
}

Backlog Occupancy::take_backlog() {
  if (batch_weight_ < kBatchBytes) return Backlog::none;
  batch_weight_ = 0;
  return frees_on_context_lane_ > kMostPendingFrees ? Backlog::too_long : Backlog::batch;
}

// The merged run carries the newest tick, so it is occupied for as long as any of its parts.
void Occupancy::merge_pending_neighbours(Arena& arena, Queue& queue, BlockId id) {
  const Block& block = arena.blocks()[id];
  for (const BlockId neighbour : {block.below, block.above}) {
    if (neighbour == kNone) continue;
    const Block& other = arena.blocks()[neighbour];
    if (other.state != BlockState::pending || other.lane != block.lane) continue;
    if (!(other.address < block.address ? joinable(other, block) : joinable(block, other))) continue;
    // Parts of a page stay parts, so that small requests can still take them.
    if (!block.whole_pages() && block.size + other.size == kPage) continue;
    unlist(arena, queue, neighbour);
    arena.absorb(id, neighbour);
  }
}

void Occupancy::unlist(Arena& arena, Queue& queue, BlockId id) {
  queue.by_tick.remove(arena.blocks(), id);
  if (&queue != &context_) queue.by_size.erase(key_of(arena, id));
  --pending_blocks_;
}

std::uint64_t Occupancy::pass(Arena& arena, LanePoint point) {
  const auto stream = streams_.find(point.lane);
  if (point.lane != kContextLane && stream == streams_.end()) return 0;
  Queue& queue = point.lane == kContextLane ? context_ : stream->second;
  std::uint64_t count = 0;
  for (BlockId id = 0; (id = queue.by_tick.head) != kNone && arena.blocks()[id].tick <= point.tick;) {
    count += arena.blocks()[id].frees;
    unlist(arena, queue, id);
    pending_bytes_ -= arena.blocks()[id].size;
    arena.recycle(id);
  }
  if (point.lane == kContextLane) frees_on_context_lane_ -= count;
  if (stream != streams_.end() && queue.by_tick.head == kNone && queue.follows.empty())
    streams_.erase(stream);
  return count;
}

Occupancy::Reuse Occupancy::take(Arena& arena, Queue& queue, Tick latest, Bytes size, const FitRules& rules) {
  auto entry = queue.by_size.lower_bound({size, 0, kNone});
  for (int tried = 0; entry != queue.by_size.end() && tried < kMostCandidates; ++entry, ++tried) {
    const auto [run_size, tick, id] = *entry;
    const Block& run = arena.blocks()[id];
    if (run.whole_pages() != (size >= kPage)) break;
    const Segment& segment = arena.segment(run.segment);
    const bool small_enough = size < kPage || segment.kind == SegmentKind::preallocated ||
                              segment.range.size <= std::max(rules.largest_segment, rules.largest_empty);
    const bool may_split = rules.carve && segment.splits() && small_enough;
    if (tick > latest || (run_size != size && !may_split) || segment.risk_added_by(size) > rules.most_risk)
      continue;

    arena.add_risk(run.segment, size);
    Reuse reuse{id, {run.lane, tick}};
    pending_bytes_ -= size;
    if (run_size == size) {
      unlist(arena, queue, id);
    } else {
      auto node = queue.by_size.extract(entry);
      reuse.block = arena.split_front(id, size);
      node.value() = key_of(arena, id);
      queue.by_size.insert(std::move(node));
    }
    return reuse;
  }
  return {};
}

Occupancy::Reuse Occupancy::take_own(Arena& arena, Lane lane, Bytes size, const FitRules& rules) {
  const auto own = streams_.find(lane);
  return own == streams_.end() ? Reuse() : take(arena, own->second, clock_, size, rules);
}

Occupancy::Reuse Occupancy::take_from_followed(Arena& arena, Lane lane, Bytes size, const FitRules& rules) {
  const auto own = streams_.find(lane);
  if (own == streams_.end()) return {};
  for (const auto& [followed, tick] : own->second.follows) {
    const auto other = streams_.find(followed);
    const Reuse reuse = other == streams_.end() ? Reuse() : take(arena, other->second, tick, size, rules);
    if (reuse.block != kNone) return reuse;
  }
  return {};
}

Mark Occupancy::mark(Lane lane) const {
  const auto own = streams_.find(lane);
  if (own == streams_.end()) return {};
  Mark mark = own->second.follows;
  if (own->second.by_tick.head != kNone) mark[lane] = clock_;
  return mark;
}

void Occupancy::follow(Lane lane, const Mark& mark) {
  if (streams_.size() > kMostLanes) {
    std::erase_if(streams_, [](const auto& stream) { return stream.second.by_tick.head == kNone; });
  }
  Mark& follows = streams_[lane].follows;
  for (const auto& [other, tick] : mark) {
    if (other != lane) follows[other] = std::max(follows[other], tick);
  }
  while (follows.size() > kMostFollowed)
    follows.erase(std::ranges::min_element(follows, {}, &Mark::value_type::second));
}

void Occupancy::clear() {
  pending_bytes_ = pending_blocks_ = frees_on_context_lane_ = 0;
  context_.by_tick = {};
  streams_.clear();
}

}  // namespace cupool
