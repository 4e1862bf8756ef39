#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

namespace cupool {

// One segment of small blocks: live, free, live, pending, live, and the free rest. Then an empty segment.
struct Vandal {
  Vandal() {
    FakePool fake;
    std::array<Address, 5> addresses{};
    for (Address& address : addresses) address = fake.allocate(4 * kKiB);
    fake.free(addresses[1]);
    fake.pool.defer_free(fake.pool.begin_free(addresses[3]), 7);
    fake.free(fake.allocate(8 * kMiB));
    state = fake.pool.snapshot();
    for (BlockId id = state.arena.blocks().find(addresses[0]); id != kNone;
         id = state.arena.blocks()[id].above)
      ids.push_back(id);
  }

  Block& block(std::size_t at) { return state.arena.blocks()[ids.at(at)]; }
  Segment& segment() { return state.arena.segments_[block(0).segment]; }
  Segment& empty_segment() { return state.arena.segments_[state.arena.empty(SegmentKind::pooled).head]; }
  ArenaTotals& totals() { return state.arena.totals_; }
  void unindex_free_run() { state.arena.index_.remove(state.arena.blocks(), block(1), segment()); }
  void unlist_empty_segment() { state.arena.empty_ = {}; }
  void lose_pending_size() { state.occupancy.streams_[7].by_size.clear(); }
  void miscount_pending() { state.occupancy.pending_bytes_ += kUnit; }

  PoolState state;
  std::vector<BlockId> ids;
};

TEST_CASE("the checker names each kind of planted damage") {
  const std::vector<std::pair<std::string, void (*)(Vandal&)>> damages{
      {"does not equal the segment", [](Vandal& it) { it.block(5).size -= kUnit; }},
      {"blocks overlap", [](Vandal& it) { it.block(0).size += kUnit; }},
      {"gap before", [](Vandal& it) { it.block(1).size -= kUnit; }},
      {"misaligned", [](Vandal& it) { it.block(2).address += 8; }},
      {"unmerged", [](Vandal& it) { it.block(2).state = BlockState::free; }},
      {"spare record", [](Vandal& it) { it.block(2).state = BlockState::spare; }},
      {"smaller than its request", [](Vandal& it) { it.block(2).requested += 1; }},
      {"another segment", [](Vandal& it) { it.block(1).segment = 99999; }},
      {"broken neighbour", [](Vandal& it) { it.block(4).above = it.ids[0]; }},
      {"broken neighbour", [](Vandal& it) { it.block(4).above = 99999999; }},
      {"broken free list", [](Vandal& it) { it.block(1).next = it.ids[1]; }},
      {"lists a block wrongly", [](Vandal& it) { it.block(1).state = BlockState::live; }},
      {"free index differs", [](Vandal& it) { it.unindex_free_run(); }},
      {"address index", [](Vandal& it) { it.state.arena.blocks().unindex(it.block(2).address); }},
      {"segments overlap", [](Vandal& it) { it.empty_segment().range.base = it.segment().range.base; }},
      {"segment's counts", [](Vandal& it) { it.segment().busy_bytes += kUnit; }},
      {"empty segments", [](Vandal& it) { it.unlist_empty_segment(); }},
      {"byte totals", [](Vandal& it) { ++it.totals().allocated; }},
      {"allocations minus frees", [](Vandal& it) { ++it.state.statistics.counters.frees; }},
      {"hits plus misses", [](Vandal& it) { ++it.state.statistics.counters.hits; }},
      {"peak", [](Vandal& it) { it.state.statistics.counters.peak_reserved_bytes = 0; }},
      {"wrong lane", [](Vandal& it) { it.block(3).lane = 8; }},
      {"out of order", [](Vandal& it) { it.block(3).tick = 50; }},
      {"size index", [](Vandal& it) { it.lose_pending_size(); }},
      {"pending totals", [](Vandal& it) { it.miscount_pending(); }}};
  REQUIRE(find_violations(Vandal().state).empty());
  for (const auto& [expected, damage] : damages) {
    Vandal vandal;
    damage(vandal);
    std::string found;
    for (const std::string& violation : find_violations(vandal.state)) found += violation + '\n';
    INFO(expected << " is not in:\n" << found);
    CHECK(found.find(expected) != std::string::npos);
  }
}

}  // namespace cupool
