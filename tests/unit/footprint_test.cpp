// Synthetic loads that hold the policy to its footprint. Run with -s to see the figures.
#include <cmath>
#include <random>

#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

using namespace cupool;

namespace {

// Each load runs for device blocks, which have segments to themselves, and for blocks that share segments.
struct Load {
  explicit Load(bool blocks_are_alone) : isolates(blocks_are_alone) {}

  const bool isolates;
  FakePool fake{{.config = {.segment_size = 32 * kMiB, .isolates = isolates}}};
  std::mt19937_64 random{7};
  std::vector<bool> missed;

  Address allocate(Bytes bytes) {
    const std::uint64_t before = fake.counters().misses;
    const Address address = fake.allocate(bytes);
    missed.push_back(fake.counters().misses != before);
    return address;
  }
  void replace(Address& slot, Bytes bytes) {
    const Address old = std::exchange(slot, allocate(bytes));
    if (old != 0) fake.free(old);
  }
  void together(const std::vector<Bytes>& sizes) {
    std::vector<Address> blocks(sizes.size());
    std::ranges::transform(sizes, blocks.begin(), [this](Bytes size) { return allocate(size); });
    for (const Address block : blocks) fake.free(block);
  }
  void grow_all(unsigned count, Bytes per_step) {
    std::vector<Address> buffers(count);
    for (Bytes step = 0; step < 1000; ++step) {
      for (Bytes at = 0; at < count; ++at) replace(buffers[at], (4 * kMiB + step * per_step) * (1 + at % 3));
    }
  }
  Bytes between(double low, double high) {
    return static_cast<Bytes>(low * std::pow(high / low, static_cast<double>(random() % 10'000) / 10'000));
  }

  // The limits are for shared segments. The loads are fixed, so each is held to its present value, and a
  // worse policy fails.
  void check(double most_misses = 0.01, double most_footprint = 1.2) {
    const auto footprint = static_cast<double>(fake.source.peak() - 32 * kMiB) /
                           static_cast<double>(fake.counters().peak_occupied_bytes);
    const auto half = static_cast<std::ptrdiff_t>(missed.size() / 2);
    const auto misses =
        static_cast<double>(std::count(missed.end() - half, missed.end(), true)) / static_cast<double>(half);
    CHECK(footprint <= (isolates ? 1.2 : most_footprint));
    CHECK((isolates || misses < most_misses));
  }
};

}  // namespace

TEST_CASE("footprint: a buffer that grows", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  Load load(isolates);
  Address buffer = 0;
  for (Bytes step = 0; step < 5000; ++step) load.replace(buffer, 16 * kMiB + step * 300 * kKiB);
  load.check(0.3);
}

TEST_CASE("footprint: phases with other sizes", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  Load load(isolates);
  for (const Bytes size : {5 * kMiB, 300 * kMiB, 100 * kKiB, 22 * kMiB, 900 * kMiB, 50 * kMiB}) {
    for (int round = 0; round < 100; ++round)
      load.together(std::vector(std::min<Bytes>(3 * kGiB / size, 1000), size));
  }
  load.check();
}

TEST_CASE("footprint: long-lived small blocks among large ones", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  for (const Bytes kept : {2 * kKiB, 3 * kMiB}) {
    Load load(isolates);
    for (int round = 0; round < 4000; ++round) {
      std::array<Address, 4> large{};
      for (Address& block : large) block = load.allocate(load.between(3e7, 5e8));
      if (round % 10 == 0) load.allocate(kept);
      for (const Address block : large) load.fake.free(block);
    }
    load.check(0.04);
  }
}

TEST_CASE("footprint: temporaries of a varying size", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  Load load(isolates);
  for (int round = 0; round < 1000; ++round) {
    const Bytes size = load.between(1e6, 3e8);
    load.together({size, size, 2 * size, size / 2, size});
  }
  load.check(0.03);
}

TEST_CASE("footprint: random churn", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  for (const auto& [count, low, high] :
       {std::tuple(1000U, 1e3, 6e7), {20'000U, 200.0, 1e6}, {200U, 2e6, 3e7}, {300U, 1e6, 2e8}}) {
    Load load(isolates);
    std::vector<Address> live(count);
    for (int step = 0; step < 100'000; ++step)
      load.replace(live[load.random() % count], load.between(low, high));
    load.check(high < 1e8 ? 0.012 : 0.17);
  }
}

TEST_CASE("footprint: a few large temporaries beside many small segments", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  Load load(isolates);
  for (int block = 0; block < 150; ++block) load.allocate(kMiB);
  for (int round = 0; round < 4000; ++round) {
    std::vector<Bytes> sizes(4);
    for (Bytes& size : sizes) size = load.between(3e7, 5e8);
    load.together(sizes);
  }
  load.check(0.028);
}

TEST_CASE("footprint: a few large blocks with random lives", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  Load load(isolates);
  std::vector<Address> live(20);
  for (int step = 0; step < 100'000; ++step)
    load.replace(live[load.random() % live.size()], load.between(1e6, 5e8));
  load.check(0.014);
}

// The known limit in docs/memory.md: a buffer that moves on leaves a hole that is too small for the next.
TEST_CASE("footprint: buffers that all grow", "[footprint]") {
  const bool isolates = GENERATE(true, false);
  const auto [count, growth, most_misses, most_footprint] =
      GENERATE(std::tuple(200U, 16 * kKiB, 0.01, 1.2), std::tuple(64U, 32 * kKiB, 0.044, 1.2),
               std::tuple(24U, 32 * kKiB, 0.111, 1.23), std::tuple(24U, 128 * kKiB, 0.228, 1.22),
               std::tuple(8U, 64 * kKiB, 0.26, 1.3), std::tuple(4U, 128 * kKiB, 0.423, 1.37));
  Load load(isolates);
  load.grow_all(count, growth);
  load.check(most_misses, most_footprint);
}
