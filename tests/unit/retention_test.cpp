// What the cache keeps, and for how long.
#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

using namespace cupool;
using namespace std::chrono_literals;

namespace {

struct TimedPool : FakePool {
  explicit TimedPool(FakeSetup setup = {}) : FakePool((setup.config.idle_release = 10s, setup)) {}

  void together(std::size_t count, Bytes bytes) {
    std::vector<Address> blocks(count);
    for (Address& block : blocks) block = allocate(bytes);
    for (const Address block : blocks) free(block);
  }
  void pass(std::chrono::seconds time) {
    for (; time > 0s; --time) broker.tend(now += in_nanoseconds(1s));
  }

  Nanoseconds now = 0;
};

constexpr Bytes kAllowance = 4 * kGiB;
const PoolConfig kIsolating{.segment_size = 32 * kMiB, .isolates = true};

}  // namespace

TEST_CASE("a peak goes back as it is freed, down to the allowance, however often it comes") {
  for (const auto& [count, bytes] :
       {std::pair(1U, 48 * kGiB), {100U, 300 * kMiB}, {3000U, 3 * kMiB}, {20'000U, 500 * kKiB}}) {
    TimedPool fake;
    for (int round = 0; round < 3; ++round) {
      fake.together(count, bytes);
      CHECK(fake.source.held() <= kAllowance);
    }
    CHECK(fake.broker.allowance().peak_slack() <= kAllowance);
    CHECK(fake.broker.allowance().slack() == fake.source.held());
  }
}

TEST_CASE("a loop that fits in the allowance hits from its second round") {
  TimedPool fake({.config = kIsolating});
  for (int round = 0; round < 3; ++round) fake.together(40, 100 * kMiB);
  CHECK(fake.counters().misses == 40);
}

TEST_CASE("a large block is cached only once its size has come before") {
  TimedPool fake({.config = kIsolating});
  for (Bytes size = kGiB; size > 512 * kMiB; size -= kPage) {
    fake.together(1, size - 1);
    REQUIRE(fake.source.held() == 0);
  }
  const std::uint64_t misses_before = fake.counters().misses;
  for (int round = 0; round < 3; ++round) fake.together(4, kGiB);
  // The very first was left to the driver.
  CHECK(fake.counters().misses == misses_before + 5);
  fake.check();

  TimedPool with_limit({.cache_limit = Quota{20 * kGiB, {}}, .config = kIsolating});
  for (int round = 0; round < 3; ++round) with_limit.together(4, kGiB);
  CHECK(with_limit.counters().misses == 4);
}

TEST_CASE("under a limit, no large block is left to the driver") {
  TimedPool fake({.limit = Quota{20 * kGiB, {}}, .config = kIsolating});
  CHECK_FALSE(fake.allocator.allocate({kGiB}).direct);
}

TEST_CASE("a very large block goes back in its own free, unless the user has set a cache limit") {
  TimedPool by_default({.largest_cached = 2 * kGiB});
  by_default.together(1, 2 * kGiB + 1);
  CHECK(by_default.source.held() == 0);
  TimedPool larger({.cache_limit = Quota{20 * kGiB, {}}, .largest_cached = 2 * kGiB});
  larger.together(3, 8 * kGiB);
  CHECK(larger.source.held() == 16 * kGiB);
  CHECK(larger.broker.keeps_its_bound());
}

TEST_CASE("a free that passes the allowance makes one release") {
  TimedPool fake({.config = kIsolating});
  const Address large = fake.allocate(kGiB);
  fake.together(2048, kPage);
  REQUIRE(fake.counters().driver_frees == 0);
  fake.free(large);
  CHECK(fake.counters().driver_frees == 1);
}

TEST_CASE("a full cache makes way for the pool and the sizes that are in use now") {
  TimedPool fake({.config = kIsolating});
  Pool pool(kIsolating, fake.budget);
  PoolCache cache(pool, fake.source, fake.source, fake.broker);
  fake.broker.join(cache);
  Allocator active(cache, fake.source);
  fake.together(2048, kPage);
  for (int second = 0; second < 8; ++second) {
    active.free(pool.begin_free(active.allocate({kGiB}).address));
    fake.pass(1s);
  }
  // One for each second until the old segments count as idle, and one more.
  CHECK(pool.sums().counters.misses == 3);
  CHECK(fake.totals().cached == 0);
}

TEST_CASE("a cache that is not full stays for the idle time") {
  TimedPool fake;
  fake.together(2, kGiB);
  fake.pass(10s);
  CHECK(fake.source.held() == 2 * kGiB);
  fake.pass(1s);
  CHECK(fake.source.held() == 0);
}

TEST_CASE("a growing buffer is held once") {
  for (const Bytes per_mille : {1U, 20U, 100U, 500U}) {
    TimedPool fake;
    for (Bytes size = 256 * kMiB; size < 6 * kGiB; size += size * per_mille / 1000) {
      fake.together(1, size);
      REQUIRE(fake.source.peak() <= size + size / 5 + 32 * kMiB);
    }
  }
}

TEST_CASE("a pinned block takes what it takes bare, and serves one of about its size next") {
  for (const Bytes size : {2100 * kKiB, 2700 * kKiB, 9 * kMiB + 1}) {
    TimedPool fake({.config = {.segment_size = 8 * kMiB, .rounds_to_pages = false}});
    fake.together(100, size);
    CHECK(fake.source.peak() == 100 * round_up(size, 4 * kKiB));
    const Address smaller = fake.allocate(size - 10 * kKiB);
    CHECK(fake.pool.describe(smaller + size - 11 * kKiB).value().address == smaller);
    CHECK(fake.counters().misses == 100);
    CHECK(fake.source.covers(fake.allocate(size + 4 * kKiB), size + 4 * kKiB));
    CHECK(fake.counters().misses == 101);
    fake.check();
  }
}

TEST_CASE("exported blocks strand only a few segments, and sharing returns once those have gone") {
  TimedPool fake;
  std::vector<Address> kept;
  for (int step = 0; step < 100; ++step) {
    kept.push_back(fake.allocate(2 * kMiB));
    for (int sent = 0; sent < 4; ++sent) {
      const Address block = fake.allocate(6 * kMiB);
      fake.pool.mark_exported(block);
      fake.free(block);
    }
  }
  CHECK(fake.source.held() <= (200 + 3 * 32) * kMiB);
  for (const Address block : kept) fake.free(block);
  fake.pass(11s);
  fake.allocate(2 * kMiB);
  CHECK(fake.source.held() == 32 * kMiB);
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
