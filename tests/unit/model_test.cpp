#include <random>
#include <thread>

#include "tests/support/pool_model.h"
#include "tests/unit/catch.h"

using namespace cupool;

TEST_CASE("random operations agree with the model and the happens-before oracle") {
  Counters seen;
  for (unsigned seed = 1; seed <= 60; ++seed) {
    INFO("seed " << seed);
    std::mt19937_64 random(seed);
    PoolModel model([&](std::uint64_t count) { return random() % count; });
    for (int step = 0; step < 1500; ++step) model.step();
#define CUPOOL_ADD(name, help) seen.name += model.counters().name;
    CUPOOL_COUNTERS(CUPOOL_ADD)
#undef CUPOOL_ADD
  }
  for (const Counter counter :
       {&Counters::local_reuses, &Counters::cross_stream_reuses, &Counters::global_reuses,
        &Counters::evictions, &Counters::failed_allocations, &Counters::idle_releases, &Counters::resets}) {
    CHECK(seen.*counter > 10);
  }
}

TEST_CASE("threads share a pool under a limit while it is checked and trimmed") {
  FakePool fake({.limit = Quota{256 * kMiB, {}}});
  std::atomic<bool> done = false;
  std::thread meddler([&] {
    while (!done) {
      fake.check();
      fake.broker.give_back({8 * kMiB, Urgency::now});
    }
  });
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= 8; ++seed) {
    threads.emplace_back([&fake, seed] {
      std::minstd_rand random(seed);
      std::array<Address, 8> mine{};
      for (int step = 0; step < 5000; ++step) {
        Address& slot = mine.at(random() % mine.size());
        if (slot != 0) fake.free(slot);
        slot = fake.allocate(1 + random() % (random() % 2 == 0 ? kMiB : 16 * kMiB));
      }
      for (const Address address : mine) {
        if (address != 0) fake.free(address);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  done = true;
  meddler.join();
  const Counters counters = fake.counters();
  CHECK(counters.allocations + counters.failed_allocations == 40'000);
  CHECK(counters.frees == counters.allocations);
  CHECK(fake.source.peak() <= 256 * kMiB);
}
