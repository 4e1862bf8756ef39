#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

using namespace cupool;

TEST_CASE("the best fit is taken, across segments") {
  FakePool fake;
  std::vector<Address> holes;
  for (const Bytes size : {900 * kKiB, 8 * kKiB, 800 * kKiB, 700 * kKiB, 6 * kKiB, 600 * kKiB}) {
    // Each hole has a page of its own, with the rest of the page live.
    holes.push_back(fake.allocate(size));
    fake.allocate(kMiB);
    fake.allocate(kMiB - size);
  }
  for (const Address hole : holes) fake.free(hole);
  CHECK(fake.allocate(6 * kKiB - 100) == holes[4]);
  CHECK(fake.allocate(8 * kKiB) == holes[1]);
}

TEST_CASE("a free merges both neighbours") {
  for (const Bytes size : {4 * kKiB, 4 * kMiB}) {
    FakePool fake;
    const std::array blocks{fake.allocate(size), fake.allocate(size), fake.allocate(size),
                            fake.allocate(size)};
    for (const std::size_t at : {0U, 2U, 1U}) fake.free(blocks.at(at));
    CHECK(fake.allocate(3 * size) == blocks[0]);
    CHECK(fake.totals().segments == 1);
  }
}

TEST_CASE("no block starts 4 GiB into a segment") {
  FakePool fake({.cache_limit = Quota{kUnlimited, {}}});
  const Address huge = fake.allocate(6 * kGiB);
  fake.free(huge);
  CHECK(fake.allocate(6 * kGiB - 100 * kMiB) == huge);
  CHECK(fake.allocate(50 * kMiB) >= huge + 6 * kGiB);
  CHECK(fake.pool.describe(huge + 5 * kGiB).value_or(BlockInfo()).address == huge);
}

TEST_CASE("a block ties up at most 32 times its size, or a standard segment") {
  for (Bytes size = kUnit; size < kGiB; size = size * 3 / 2 + 1) {
    FakePool fake;
    std::vector<Address> earlier;
    for (Bytes segment = 2 * kMiB; segment <= 4 * kGiB; segment *= 2) {
      for (int again = 0; again < 2; ++again) fake.free(fake.allocate(segment));
      earlier.push_back(fake.allocate(segment / 2 + 1));
    }
    for (int block = 0; block < 100; ++block) {
      const auto info = fake.pool.describe(fake.allocate(size));
      REQUIRE(info.value_or(BlockInfo()).segment.size <=
              (size <= kMiB ? kPage : std::max(32 * kMiB, 32 * block_size_for(size))));
    }
  }
}

TEST_CASE("a program that just fits bare still fits") {
  constexpr Bytes kCapacity = 8 * kGiB;
  for (const bool by_limit : {false, true}) {
    for (const Bytes size : {6 * kMiB, 18 * kMiB, 34 * kMiB, 700 * kMiB}) {
      FakePool fake(by_limit ? FakeSetup{.limit = Quota{kCapacity, {}}} : FakeSetup{kCapacity});
      for (const Bytes cached : {6 * kGiB, 6 * kGiB, 3 * kGiB, 3 * kGiB}) fake.free(fake.allocate(cached));
      Bytes left = kCapacity;
      for (; left >= 6 * kGiB + size; left -= size) REQUIRE(fake.allocate(size) != 0);
      REQUIRE(fake.allocate(5 * kGiB) != 0);
      for (left -= 5 * kGiB; left >= size; left -= size) REQUIRE(fake.allocate(size) != 0);
    }
  }
}

TEST_CASE("idle segments go back, oldest first, and preallocated ones stay") {
  FakePool fake({.config = {.segment_size = 32 * kMiB, .idle_release = std::chrono::seconds(10)}});
  const std::array blocks{fake.allocate(40 * kMiB), fake.allocate(50 * kMiB)};
  fake.allocator.preallocate(std::vector<BlockBatch>{{1, 8 * kMiB}});
  const auto held_after = [&](Nanoseconds seconds) {
    fake.pool.advance_time(seconds * 1'000'000'000);
    fake.cache.trim(Urgency::quietly);
    return fake.source.held() / kMiB;
  };
  fake.free(blocks[0]);
  CHECK(held_after(9) == 98);
  fake.free(blocks[1]);
  CHECK(held_after(11) == 58);
  CHECK(held_after(100) == 8);
}

TEST_CASE("metadata stays under 128 bytes per live block") {
  FakePool fake;
  std::vector<Address> live(100'000);
  for (std::size_t step = 0; step < 3 * live.size(); ++step) {
    Address& slot = live[step < live.size() ? step : step * 7919 % live.size()];
    if (slot != 0) fake.free(slot);
    slot = fake.allocate(256 + step * 104'729 % (32 * kKiB));
  }
  const Arena arena = fake.pool.snapshot().arena;
  CHECK(arena.blocks().metadata_bytes() + arena.segment_capacity() * sizeof(Segment) < 128 * live.size());
}

TEST_CASE("the timeline keeps its peaks in fixed memory") {
  Timeline timeline;
  for (Nanoseconds time = 1; time < 100'000; ++time) {
    timeline.note(time == 777 ? 900 : 5, 1000);
    timeline.advance(time, 5, 1000);
  }
  const auto samples = timeline.samples_until(100'000);
  CHECK(samples.size() <= Timeline::kMostSamples + 1);
  CHECK(samples.size() >= Timeline::kMostSamples / 2);
  CHECK(std::ranges::count(samples, 900U, &Timeline::Sample::allocated) == 1);
}

TEST_CASE("call sites remember what was live at the peak") {
  FakePool fake;
  const std::array early{fake.allocator.allocate({100, 1}).address,
                         fake.allocator.allocate({200, 2}).address};
  fake.free(early[1]);
  fake.allocator.allocate({50, 1});
  const SiteTotals sites = fake.pool.snapshot().statistics.sites;
  CHECK(sites.at_peak(1).bytes == 100);
  CHECK(sites.at_peak(2).bytes == 200);
  CHECK(sites.live(1).bytes == 150);
  CHECK(sites.live(2).blocks == 0);
}

TEST_CASE("at the bound, work is reordered only if the oldest frees do not finish") {
  for (const bool finishing : {true, false}) {
    FakePool fake;
    Tick oldest = 0;
    int reorders = 0;
    fake.source.on_await = [&] {
      if (finishing) fake.pool.pass({kContextLane, ++oldest});
      return finishing;
    };
    fake.source.on_settle = [&](Effort effort) {
      if (effort != Effort::reorder) return;
      ++reorders;
      fake.pool.pass({kContextLane, fake.pool.pending().now});
    };
    for (int step = 0; step < 100; ++step)
      fake.pool.defer_free(fake.pool.begin_free(fake.allocate(kMiB)), kContextLane);
    CHECK(reorders == (finishing ? 0 : 3));
    CHECK(fake.source.peak() == 32 * kMiB);
  }
}

namespace {

struct Others final : Neighbours {
  Claims show_claim(Bytes /*bytes*/) override { return {}; }
  Bytes releasable() override { return 0; }
  bool ask(Asking /*asking*/, Nanoseconds /*deadline*/) override { return on_ask(); }

  std::function<bool()> on_ask;
};

}  // namespace

TEST_CASE("after the neighbours, the driver is asked again only if there is more room") {
  Others others;
  FakePool fake({.neighbours = &others});
  const Range neighbours{fake.source.acquire(60 * kGiB, SegmentKind::direct).base, 60 * kGiB};
  others.on_ask = [] { return true; };
  CHECK(fake.allocate(40 * kGiB) == 0);
  CHECK(fake.source.refusals == 1);

  others.on_ask = [&] { return fake.source.forget(neighbours), true; };
  CHECK(fake.allocate(40 * kGiB) != 0);
}

TEST_CASE("memory that cupool can do without is left to an allocation that has run out") {
  Others others;
  FakePool fake({.neighbours = &others});
  const Request ring{32 * kMiB};
  std::vector<Address> rings_taken_meanwhile;
  fake.source.acquire(60 * kGiB, SegmentKind::direct);
  others.on_ask = [&] {
    rings_taken_meanwhile.push_back(fake.allocator.allocate_if_there_is_room(ring, true));
    return false;
  };
  CHECK(fake.allocate(40 * kGiB) == 0);
  CHECK(rings_taken_meanwhile == std::vector<Address>{0});
  CHECK(fake.allocator.allocate_if_there_is_room(ring, false) == 0);
  CHECK(fake.allocator.allocate_if_there_is_room(ring, true) != 0);
}
