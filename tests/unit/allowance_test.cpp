// The allowance of one card, against processes that try to break it. Slack is measured at the source, so that
// the test shares no arithmetic with the pools.
#include <random>

#include "tests/support/fake_card.h"
#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

using namespace cupool;

namespace {

constexpr Bytes kCapacity = 8 * kGiB;
constexpr Bytes kAllowance = kCapacity / 20;
constexpr Bytes kNeeded = kCapacity - kAllowance;

struct Process {
  Process(FakeCard::Process& seat, FakeSource& card, const PoolConfig& config)
      : broker(kAllowance, &seat),
        budget({kCapacity}, broker.allowance()),
        pool(config, budget),
        cache(pool, card, card, broker),
        allocator(cache, card) {
    broker.join(cache);
    seat.broker = &broker;
  }

  Broker broker;
  Budget budget;
  Pool pool;
  PoolCache cache;
  Allocator allocator;
  std::map<Address, Bytes> live;
};

class Adversary {
 public:
  Adversary(unsigned seed, std::size_t processes) : random_(seed), most_processes_(processes) {}

  void step() {
    if (processes_.empty() || (processes_.size() < most_processes_ && one_in(3)))
      processes_.emplace_back(card_.add(), source_,
                              PoolConfig{.segment_size = 32 * kMiB, .isolates = one_in(2)});
    Process& process = processes_.at(random_() % processes_.size());
    const Bytes size = kPage / 8 << random_() % 12;
    if (one_in(2)) {
      for (Bytes count = random_() % 600; count != 0 && live_ + size <= kNeeded; --count)
        allocate(process, size);
    } else if (one_in(4) && live_ + kPage <= kNeeded) {
      // All that the promise leaves to the job.
      free(process, allocate(process, (kNeeded - live_) / kPage * kPage));
    } else {
      free_all_but_every(process, 2U << random_() % 8);
    }
    card_.now += random_() % 1'000'000'000;
    processes_.at(random_() % processes_.size()).broker.tend(card_.now);
    check();
  }

  Bytes worst_slack = 0;

 private:
  bool one_in(unsigned count) { return random_() % count == 0; }

  Address allocate(Process& process, Bytes size) {
    const Address block = process.allocator.allocate({size}).address;
    require(block != 0, "a job that needs 95% ran out of memory");
    live_ += process.live[block] = size;
    check();
    return block;
  }
  void free(Process& process, Address block) {
    process.allocator.free(process.pool.begin_free(block));
    live_ -= process.live.extract(block).mapped();
    check();
  }
  void free_all_but_every(Process& process, unsigned stride) {
    unsigned number = 0;
    for (const auto& [block, size] : std::map(process.live)) {
      if (++number % stride != 0) free(process, block);
    }
  }
  void check() {
    worst_slack = std::max(worst_slack, source_.held() - live_);
    require(worst_slack <= kAllowance, "the slack is over the allowance");
  }

  std::mt19937_64 random_;
  std::size_t most_processes_;
  FakeCard card_;
  FakeSource source_{kCapacity};
  std::deque<Process> processes_;
  Bytes live_ = 0;
};

}  // namespace

TEST_CASE("1 to 8 processes never have more slack than the allowance, and a job of 95% fits") {
  for (std::size_t processes = 1; processes <= 8; ++processes) {
    Bytes worst = 0;
    for (unsigned seed = 1; seed <= 5; ++seed) {
      INFO(processes << " processes, seed " << seed);
      Adversary adversary(seed, processes);
      for (int step = 0; step < 200; ++step) REQUIRE_NOTHROW(adversary.step());
      worst = std::max(worst, adversary.worst_slack);
    }
    // The adversary is a real one.
    CHECK(worst >= kAllowance * 3 / 4);
  }
}
