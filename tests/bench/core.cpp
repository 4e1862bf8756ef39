// The pool alone, on the CPU. A request is a load, and for some the number of live blocks.
#include <memory>
#include <random>
#include <sstream>
#include <thread>

#include "cli/replay/replay.h"
#include "tests/bench/sampling.h"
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
  explicit Crowded(std::size_t count) : FakePool(roomy()), live(count) {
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

// Long enough that reading the clock does not count.
constexpr int kBatch = 1000;

Figures random_churn(Crowded& pool) {
  Figures figures = mean_time(kBatch, [&] { pool.replace_one(); });
  const Arena arena = pool.pool.snapshot().arena;
  figures["per-block metadata memory"] =
      static_cast<double>(arena.blocks().metadata_bytes() + arena.segment_capacity() * sizeof(Segment)) /
      static_cast<double>(pool.live.size());
  return figures;
}

// The time is that of the slowest allocation while another thread builds a report.
Figures pause_during_report(Crowded& pool) {
  std::atomic<bool> done = false;
  std::thread reporter([&] {
    Report("signal", {}, {}, 0).add_pool({}, pool.pool, Detail::full);
    done = true;
  });
  double longest = 0;
  while (!done) {
    const auto start = Clock::now();
    pool.replace_one();
    longest = std::max(longest, microseconds_since(start));
  }
  reporter.join();
  return {{"time", longest}};
}

Figures replayed_event() {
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
  const auto start = Clock::now();
  TraceReader trace(input);
  Replay({}, 80 * kGiB).run(trace);
  return {{"time", microseconds_since(start) / (2 * kBlocks - kLive)}};
}

}  // namespace

int main() {
  std::unique_ptr<Crowded> pool;
  answer_requests([&](const std::string& request) -> Answer {
    std::string load;
    std::size_t live_blocks = 0;
    std::istringstream(request) >> load >> live_blocks;
    if (!pool || pool->live.size() != live_blocks) pool = std::make_unique<Crowded>(live_blocks);
    if (load == "churn-among") return {random_churn(*pool)};
    if (load == "report-pause-among") return {pause_during_report(*pool)};
    if (load == "replayed-event") return {replayed_event()};
    const Bytes bytes = load == "large-pair" ? 16 * kMiB : 4 * kKiB;
    return {mean_time(kBatch, [&] { pool->free(pool->allocate(bytes)); })};
  });
}
