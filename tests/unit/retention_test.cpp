// What the cache keeps, and for how long.
#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

using namespace cupool;
using namespace std::chrono_literals;

namespace {

struct TimedPool : FakePool {
  explicit TimedPool(bool release_waits = false, bool isolates = false)
      : FakePool({.config = {.segment_size = 32 * kMiB,
                             .isolates = isolates,
                             .release_waits = release_waits,
                             .idle_release = 10s}}) {}

  void together(std::size_t count, Bytes bytes) {
    std::vector<Address> blocks(count);
    for (Address& block : blocks) block = allocate(bytes);
    for (const Address block : blocks) free(block);
  }
  void pass(std::chrono::seconds time) {
    for (; time > 0s; --time) {
      pool.advance_time(now += in_nanoseconds(1s));
      allocator.trim(Urgency::quietly);
    }
  }

  Nanoseconds now = 0;
};

constexpr Bytes kFloor = 128 * kMiB;

}  // namespace

TEST_CASE("a one-off peak goes back at once, and one that comes again is kept") {
  for (const auto& [count, bytes] :
       {std::pair(1U, 48 * kGiB), {100U, 300 * kMiB}, {3000U, 3 * kMiB}, {4000U, 500 * kKiB}}) {
    TimedPool fake;
    fake.together(count, bytes);
    CHECK(fake.source.held() <= kFloor);
    fake.together(count, bytes);
    const std::uint64_t misses = fake.counters().misses;
    fake.together(count, bytes);
    CHECK(fake.counters().misses == misses);
  }
}

TEST_CASE("only the part of a peak that came again is kept") {
  TimedPool fake;
  fake.together(40, kGiB);
  fake.together(3, kGiB);
  CHECK(fake.source.held() == 3 * kGiB);
}

TEST_CASE("a block with a segment to itself is kept only when its own size comes again") {
  TimedPool fake(false, true);
  for (const Bytes size : {kGiB, kGiB - 2 * kMiB, kGiB / 2, kGiB + 2 * kMiB}) {
    fake.together(1, size);
    CHECK(fake.source.held() == 0);
  }
  fake.together(1, kGiB - 1);
  CHECK(fake.source.held() == kGiB);
}

TEST_CASE("demand from long ago earns nothing") {
  TimedPool fake;
  for (int round = 0; round < 3; ++round) {
    fake.together(4, kGiB);
    CHECK(fake.source.held() == 0);
    fake.pass(11s);
  }
}

TEST_CASE("the footprint bound follows the recent peak") {
  TimedPool fake;
  fake.together(40, kGiB);
  fake.pass(21s);
  for (Bytes size = 200 * kMiB; size < 4 * kGiB; size += size / 2) {
    for (int again = 0; again < 3; ++again) fake.together(1, size);
    CHECK(fake.source.held() <= size + size / 5 + 32 * kMiB);
  }
}

TEST_CASE("a growing buffer is held once") {
  for (const bool release_waits : {false, true}) {
    for (const Bytes per_mille : {1U, 20U, 100U, 500U}) {
      TimedPool fake(release_waits);
      bool in_free = false;
      fake.source.may_release = [&](Urgency) { return in_free || !release_waits; };
      for (Bytes size = 256 * kMiB; size < 6 * kGiB; size += size * per_mille / 1000) {
        const Address buffer = fake.allocate(size);
        REQUIRE(fake.source.peak() <= size + size / 8 + 32 * kMiB);
        in_free = true;
        fake.free(buffer);
        in_free = false;
      }
    }
  }
}

TEST_CASE("under a cache limit, the pool that has been idle longest pays") {
  FakePool idle({.cache_limit = Quota{48 * kMiB, {}}, .config = {8 * kMiB}});
  Pool pool({8 * kMiB}, idle.budget);
  Allocator active({pool, idle.source, idle.source}, idle.reclaimer);
  for (int again = 0; again < 2; ++again) idle.free(idle.allocate(40 * kMiB));
  REQUIRE(idle.totals().cached == 40 * kMiB);
  for (int round = 0; round < 200; ++round)
    active.free(pool.begin_free(active.allocate({16 * kMiB}).address));
  CHECK(pool.sums().counters.misses == 1);
  CHECK(idle.totals().cached == 0);
}

TEST_CASE("exported blocks strand at most one segment, and carving returns when exports stop") {
  TimedPool fake;
  for (int step = 0; step < 100; ++step) {
    fake.allocate(2 * kMiB);
    for (int sent = 0; sent < 4; ++sent) {
      const Address block = fake.allocate(6 * kMiB);
      fake.pool.mark_exported(block);
      fake.free(block);
    }
  }
  CHECK(fake.source.held() <= (200 + 32) * kMiB);

  TimedPool later;
  const Address exported = later.allocate(6 * kMiB);
  later.pool.mark_exported(exported);
  later.free(exported);
  later.pass(21s);
  later.allocate(2 * kMiB);
  CHECK(later.source.held() == 32 * kMiB);
}

TEST_CASE("a small exported block is reused only while its page has another in it, as in the driver") {
  for (const bool preallocated : {false, true}) {
    TimedPool fake;
    if (preallocated) fake.allocator.preallocate(std::vector<BlockBatch>{{1, 64 * kMiB}});
    if (preallocated) fake.allocate(4 * kMiB);
    const Address neighbour = fake.allocate(kUnit);
    const Address exported = fake.allocate(4 * kKiB);
    fake.pool.mark_exported(exported);
    fake.free(exported);
    REQUIRE(fake.allocate(4 * kKiB) == exported);
    fake.free(exported);
    fake.free(neighbour);
    CHECK(fake.allocate(kUnit) / kPage != exported / kPage);
    fake.check();
  }
}
