// The pool alone, on the CPU.
#include <benchmark/benchmark.h>

#include <random>
#include <sstream>
#include <thread>

#include "cli/replay/replay.h"
#include "tests/support/fake_pool.h"

namespace {

using namespace cupool;

struct Crowded : FakePool {
  // Small blocks beyond a tenth of the device would go to the driver.
  static FakeSetup roomy() {
    FakeSetup setup;
    setup.capacity = 1024 * kGiB;
    return setup;
  }
  explicit Crowded(std::int64_t count) : FakePool(roomy()), live(static_cast<std::size_t>(count)) {
    for (Address& block : live) block = fresh();
    for (std::size_t step = 0; step < live.size(); ++step) replace_one();
  }
  Address fresh() { return allocate(256 + random() % (32 * kKiB)); }
  void replace_one() {
    Address& block = live[random() % live.size()];
    free(block);
    block = fresh();
  }
  std::minstd_rand random;
  std::vector<Address> live;
};

void pair_among_live_blocks(benchmark::State& state) {
  Crowded pool(state.range(0));
  while (state.KeepRunning()) pool.free(pool.allocate(4 * kKiB));
}
BENCHMARK(pair_among_live_blocks)->RangeMultiplier(10)->Range(1000, 1'000'000)->Iterations(2'000'000);

void random_churn(benchmark::State& state) {
  Crowded pool(state.range(0));
  while (state.KeepRunning()) pool.replace_one();
  const Arena arena = pool.pool.snapshot().arena;
  state.counters["metadata_per_block"] =
      static_cast<double>(arena.blocks().metadata_bytes() + arena.segment_capacity() * sizeof(Segment)) /
      static_cast<double>(pool.live.size());
}
BENCHMARK(random_churn)->RangeMultiplier(10)->Range(1000, 1'000'000)->Iterations(1'000'000);

void large_pair(benchmark::State& state) {
  FakePool pool;
  while (state.KeepRunning()) pool.free(pool.allocate(16 * kMiB));
}
BENCHMARK(large_pair);

// The time is that of the slowest allocation while another thread builds a report.
void pause_during_report(benchmark::State& state) {
  Crowded pool(1'000'000);
  while (state.KeepRunning()) {
    std::atomic<bool> done = false;
    std::thread reporter([&] {
      Report("signal", {}, {}, 0).add_pool({}, pool.pool, Detail::full);
      done = true;
    });
    Nanoseconds longest = 0;
    while (!done) {
      const Nanoseconds start = monotonic_now();
      pool.replace_one();
      longest = std::max(longest, monotonic_now() - start);
    }
    reporter.join();
    state.SetIterationTime(static_cast<double>(longest) / 1e9);
  }
}
BENCHMARK(pause_during_report)->UseManualTime()->Iterations(3)->Unit(benchmark::kMillisecond);

void replay_events(benchmark::State& state) {
  constexpr std::uint64_t kBlocks = 1'000'000;
  constexpr std::uint64_t kLive = 1000;
  std::string text(kTraceHeader);
  std::array<char, kLongestTraceRow> row{};
  for (std::uint64_t id = 0; id < kBlocks; ++id) {
    text.append(row.data(), format_trace_row(row.data(), {id, 256 + id * 7919 % kMiB, id * 1000, 0, 4321}));
    if (id >= kLive)
      text.append(row.data(), format_trace_row(row.data(), {id - kLive, 0, id * 1000, 0, 4321, 0, {}, true}));
  }
  std::istringstream input(text);
  while (state.KeepRunning()) {
    input.clear();
    TraceReader trace(input.seekg(0));
    Replay({}, 80 * kGiB).run(trace);
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(2 * kBlocks - kLive));
}
BENCHMARK(replay_events)->Iterations(2)->Unit(benchmark::kMillisecond);

}  // namespace

BENCHMARK_MAIN();
