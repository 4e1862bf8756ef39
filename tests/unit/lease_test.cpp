#include <barrier>
#include <random>
#include <thread>

#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

using namespace cupool;

namespace {

// Leases from the start, out of a page that is cached already.
struct LeasingPool : FakePool {
  LeasingPool() : FakePool({.config = {.segment_size = 32 * kMiB, .lease_threshold = 0}}) {
    free(allocate(1));
  }
  Claim begin_leased_free(Address address) {
    const Claim claim = pool.begin_free(address);
    REQUIRE(claim.lease != nullptr);
    return claim;
  }
};

template <typename Body>
void on_threads(unsigned count, Body body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned number = 0; number < count; ++number) threads.emplace_back(body, number);
}

}  // namespace

TEST_CASE("one thread gets a lease only for a long run of temporaries") {
  FakePool fake;
  Address older = fake.allocate(kUnit);
  for (int step = 0; step < 1000; ++step) fake.free(std::exchange(older, fake.allocate(kUnit)));
  CHECK(fake.pool.begin_free(fake.allocate(kUnit)).lease == nullptr);
  for (int step = 0; step < 1000; ++step) fake.free(fake.allocate(kUnit));
  CHECK(fake.pool.begin_free(fake.allocate(kUnit)).lease != nullptr);
}

TEST_CASE("misuse of a leased block is caught and counted") {
  LeasingPool fake;
  const Address block = fake.allocate(4 * kKiB);
  fake.pool.finish_free(fake.begin_leased_free(block), 0);
  CHECK(!fake.pool.begin_free(block));
  fake.pool.count_bad_free(block);
  const Address interior = fake.allocate(4 * kKiB) + kUnit;
  CHECK(!fake.pool.begin_free(interior));
  fake.pool.count_bad_free(interior);
  CHECK(fake.counters().double_frees == 1);
  CHECK(fake.counters().interior_frees == 1);
  fake.check();
}

TEST_CASE("a free goes on after its lease has ended") {
  LeasingPool fake;
  const std::array blocks{fake.allocate(100), fake.allocate(200), fake.allocate(300), fake.allocate(400)};
  std::array<Claim, 4> claims;
  std::ranges::transform(blocks, claims.begin(),
                         [&](Address block) { return fake.begin_leased_free(block); });
  fake.pool.end_leases();
  fake.check();
  CHECK(!fake.pool.begin_free(blocks[0]));
  CHECK(!fake.pool.describe(blocks[0]));
  fake.pool.finish_free(claims[0], 0);
  fake.pool.defer_free(claims[1], kContextLane);
  fake.pool.cancel_free(claims[2]);
  CHECK(fake.totals().allocated == 700);
  fake.allocator.forget();
  fake.pool.finish_free(claims[3], 0);
  CHECK(fake.counters().frees == 3);
  fake.check();
}

TEST_CASE("deferred frees in a lease stay out of use until their lane passes, and count one by one") {
  LeasingPool fake;
  const Address first = fake.allocate(4 * kKiB);
  fake.pool.defer_free(fake.begin_leased_free(first), kContextLane);
  const Tick too_early = fake.pool.pending().now;
  for (Bytes at = 1; at < 10; ++at) {
    const Address block = fake.allocate(4 * kKiB);
    CHECK(block == first + at * 4 * kKiB);
    fake.pool.defer_free(fake.begin_leased_free(block), kContextLane);
  }
  CHECK(fake.broker.releasable() == 40 * kKiB);
  fake.pool.pass({kContextLane, too_early});
  CHECK(fake.counters().global_reuses == 0);
  fake.pool.pass({kContextLane, fake.pool.pending().now});
  CHECK(fake.counters().global_reuses == 10);
  CHECK(fake.totals().cached == kPage);
}

TEST_CASE("blocks that outlive their leases do not spread over the pool") {
  for (const Bytes scratch : {4 * kKiB, 32 * kKiB}) {
    LeasingPool fake;
    fake.allocator.preallocate(std::vector<BlockBatch>{{1, kGiB}});
    for (int round = 0; round < 5000; ++round) {
      std::array<Address, 7> blocks{};
      for (Address& block : blocks) block = fake.allocate(scratch);
      fake.allocate(kUnit);
      for (const Address block : blocks) fake.free(block);
    }
    CHECK(fake.allocator.allocate({kGiB - 16 * kMiB}).outcome == Outcome::ok);
    CHECK(fake.totals().segments == 2);
  }
}

TEST_CASE("frees in leases count towards the longest backlog") {
  LeasingPool fake;
  fake.allocator.preallocate(std::vector<BlockBatch>{{1, kGiB}});
  int frees = 0;
  while (fake.pool.defer_free(fake.begin_leased_free(fake.allocate(4 * kKiB)), kContextLane).backlog !=
         Backlog::too_long)
    ++frees;
  CHECK(frees / 1000 == 16);
}

TEST_CASE("the timeline and out-of-memory events see leased blocks") {
  LeasingPool fake;
  fake.free(fake.allocate(kMiB));
  fake.pool.advance_time(1);
  fake.allocate(1000);
  fake.free(fake.allocate(2000));
  fake.allocate(kGiB * kKiB);
  const PoolState state = fake.pool.snapshot();
  CHECK(state.statistics.timeline.samples_until(2).back().allocated == 3000);
  CHECK(state.statistics.out_of_memory.at(0).allocated == 1000);
}

TEST_CASE("reading the statistics leaves leases running, and sees their blocks") {
  LeasingPool fake;
  const Address first = fake.allocate(1000);
  CHECK(fake.totals().allocated == 1000);
  CHECK(fake.counters().allocations == 2);
  CHECK(fake.pool.snapshot().arena.totals() == fake.totals());
  fake.pool.finish_free(fake.begin_leased_free(first), 0);
  CHECK(fake.totals().cached == kPage);
  fake.check();
}

TEST_CASE("the peak is what threads held at once, not the sum of their own peaks") {
  constexpr unsigned kThreads = 4;
  LeasingPool fake;
  std::barrier turn(kThreads);
  on_threads(kThreads, [&](unsigned number) {
    for (unsigned due = 0; due < kThreads; ++due, turn.arrive_and_wait()) {
      if (due == number) fake.free(fake.allocate(3000));
    }
    const Address block = fake.allocate(1000);
    turn.arrive_and_wait();
    fake.free(block);
  });
  CHECK(fake.counters().peak_allocated_bytes == Bytes{kThreads} * 1000);
}

TEST_CASE("more threads than leases free each other's blocks while the pool is checked") {
  constexpr unsigned kThreads = Leases::kCount + 4;
  constexpr std::uint64_t kSteps = 3000;
  LeasingPool fake;
  std::array<std::atomic<Address>, 64> shared{};
  on_threads(kThreads, [&](unsigned number) {
    std::minstd_rand random(number + 1);
    for (std::uint64_t step = 0; step < kSteps; ++step) {
      Address block = fake.allocate(1 + random() % (40 * kKiB));
      if (random() % 16 == 0) block = shared.at(random() % shared.size()).exchange(block);
      if (block != 0 && random() % 4 == 0) {
        const Deferral deferral = fake.pool.defer_free(fake.pool.begin_free(block), kContextLane);
        if (deferral.backlog != Backlog::none) fake.pool.pass({kContextLane, fake.pool.pending().now});
      } else if (block != 0) {
        fake.free(block);
      }
      if (random() % 1000 == 0) fake.check();
    }
  });
  for (const Address block : shared) fake.free(block);
  CHECK(fake.counters().frees == kThreads * kSteps + 1);
  CHECK(fake.totals().allocated == 0);
  fake.check();
}
