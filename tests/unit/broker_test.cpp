// The broker and the sequence for running out, over caches that only pretend.
#include <string>
#include <thread>

#include "pool/reclaim/shortage.h"
#include "tests/support/fake_card.h"
#include "tests/unit/catch.h"

using namespace cupool;
using namespace std::chrono_literals;

namespace {

struct FakeCache final : Cache {
  explicit FakeCache(Broker& its_broker) : broker(its_broker) { broker.join(*this); }

  void settle(Effort effort) override {
    if (effort != Effort::wait) return;
    ++waits;
    quiet += std::exchange(pending, 0);
  }
  Bytes give_back(const Demand& demand) override {
    Bytes released = 0;
    const auto take = [&](Bytes& from) {
      const Bytes bytes = std::min(from, demand.bytes - released);
      from -= bytes;
      released += bytes;
    };
    take(quiet);
    if (demand.urgency == Urgency::now) take(needs_a_wait);
    if (demand.preallocated_too) take(preallocated);
    if (released != 0) broker.note_return();
    if (refills) quiet += released;
    return released;
  }
  std::optional<Bytes> releasable() override { return countable ? std::optional(quiet) : std::nullopt; }
  [[nodiscard]] Movement movement() const override { return {frees_under_way, frees_finished}; }
  void tend(Nanoseconds /*now*/, bool is_crowded) override { crowded = is_crowded; }

  Broker& broker;
  Bytes quiet = 0;
  Bytes pending = 0;
  Bytes needs_a_wait = 0;
  Bytes preallocated = 0;
  bool countable = true;
  bool refills = false;
  bool crowded = false;
  int waits = 0;
  std::atomic<bool> frees_under_way = false;
  std::atomic<std::uint64_t> frees_finished = 0;
};

struct Call final : Refusal {
  Bytes lacking() override { return lacks; }
  bool make_do(Resort resort) override { return resort == served_by; }
  [[nodiscard]] bool neighbours_could_help() const override { return !by_limit; }

  Bytes lacks = 10;
  std::optional<Resort> served_by;
  bool by_limit = false;
};

struct Process {
  explicit Process(FakeCard& card) : seat(card.add()), broker(800, &seat) { seat.broker = &broker; }

  Bytes charge_up_to(Bytes wanted) {
    broker.claim(wanted);
    const Bytes bytes = std::min(wanted, beyond(allowance.granted(), allowance.charged()));
    return allowance.charge(bytes) ? bytes : 0;
  }

  FakeCard::Process& seat;
  Broker broker;
  Allowance& allowance = broker.allowance();
  FakeCache cache{broker};
};

struct TwoProcesses {
  FakeCard card;
  Process own{card};
  Process other{card};
  FakeCache& cache = own.cache;
  Call call;
  Shortage shortage{own.broker, Broker::returns_so_far(), 20};
};

}  // namespace

TEST_CASE_METHOD(TwoProcesses, "running out takes the cheapest step that helps, and then fails") {
  cache.quiet = 100;
  cache.pending = cache.needs_a_wait = other.cache.quiet = 10;
  REQUIRE(shortage.relieve(call));
  CHECK(cache.quiet == 90);
  REQUIRE(shortage.relieve(call));
  CHECK(cache.quiet == 0);
  CHECK(cache.waits == 0);
  REQUIRE(shortage.relieve(call));
  CHECK(cache.pending + cache.quiet + cache.needs_a_wait == 0);
  CHECK(own.seat.times_asking == 0);
  REQUIRE(shortage.relieve(call));
  CHECK(other.cache.quiet == 0);
  CHECK_FALSE(shortage.relieve(call));
}

TEST_CASE_METHOD(TwoProcesses, "preallocated memory goes after every other cache, and only what is lacking") {
  FakeCache second(own.broker);
  second.preallocated = 100;
  cache.quiet = 10;
  REQUIRE(shortage.relieve(call));
  CHECK(second.preallocated == 100);
  REQUIRE(shortage.relieve(call));
  CHECK(second.preallocated == 90);
}

TEST_CASE_METHOD(TwoProcesses, "a block that is free already costs no cache and no wait") {
  cache.quiet = 100;
  call.served_by = Refusal::Resort::free_block;
  REQUIRE(shortage.relieve(call));
  CHECK(cache.quiet == 100);
  CHECK(cache.waits == 0);
}

TEST_CASE_METHOD(TwoProcesses, "memory is stranded only once the own caches are empty") {
  cache.needs_a_wait = other.cache.quiet = 10;
  call.served_by = Refusal::Resort::any_place;
  REQUIRE(shortage.relieve(call));
  CHECK(cache.needs_a_wait == 0);
  REQUIRE(shortage.relieve(call));
  CHECK(other.cache.quiet == 10);
}

TEST_CASE_METHOD(TwoProcesses, "a limit's refusal asks no neighbour") {
  other.cache.quiet = 10;
  call.by_limit = true;
  CHECK_FALSE(shortage.relieve(call));
  CHECK(other.cache.quiet == 10);
}

TEST_CASE_METHOD(TwoProcesses, "only this card's returns make a call worth repeating") {
  other.broker.note_return();
  CHECK_FALSE(shortage.relieve(call));
  own.broker.note_return();
  CHECK(shortage.relieve(call));
  CHECK_FALSE(shortage.relieve(call));
}

TEST_CASE_METHOD(TwoProcesses, "a call waits for another thread's free before it fails") {
  cache.frees_under_way = true;
  const std::jthread freeing([this] {
    std::this_thread::sleep_for(20ms);
    own.broker.note_return();
    ++cache.frees_finished;
    cache.frees_under_way = false;
  });
  CHECK(shortage.relieve(call));
}

TEST_CASE_METHOD(TwoProcesses, "a cache that keeps refilling neither keeps a call going nor hides a wait") {
  cache.quiet = cache.needs_a_wait = 10;
  cache.refills = true;
  int rounds = 0;
  while (shortage.relieve(call)) REQUIRE(++rounds <= 20);
  CHECK(cache.needs_a_wait == 0);
}

TEST_CASE_METHOD(TwoProcesses, "a query empties only the caches that cannot be counted") {
  FakeCache uncounted(other.broker);
  uncounted.countable = false;
  cache.quiet = other.cache.quiet = uncounted.quiet = 10;
  CHECK(own.broker.empty_uncountable());
  CHECK(uncounted.quiet == 0);
  CHECK(own.broker.releasable() + own.seat.releasable() == 20);
  CHECK_FALSE(other.allowance.suspended());
}

TEST_CASE_METHOD(TwoProcesses, "a process that was asked keeps nothing until the other has retried") {
  shortage.relieve(call);
  other.broker.tend(in_nanoseconds(500ms));
  CHECK(other.allowance.suspended());
  other.broker.tend(in_nanoseconds(2s));
  CHECK_FALSE(other.allowance.suspended());
}

TEST_CASE("a newcomer gets its part of the allowance once the first process has given that back") {
  FakeCard card;
  Process first(card);
  REQUIRE(first.charge_up_to(1000) == 800);
  Process second(card);
  CHECK(second.charge_up_to(1000) == 0);
  first.broker.tend(0);
  CHECK(first.allowance.excess() == 400);
  CHECK(second.charge_up_to(1000) == 0);
  first.allowance.change_charge(800, 400);
  first.broker.tend(0);
  CHECK(second.charge_up_to(1000) == 400);
}

TEST_CASE("a claim that is not yet charged lasts through one tending, and not through two") {
  FakeCard card;
  Process only(card);
  only.broker.claim(100);
  only.broker.tend(0);
  CHECK(only.allowance.excess(100) == 0);
  only.broker.tend(0);
  CHECK(only.allowance.granted() == 0);
}

TEST_CASE("processes that claim at once never get more than the whole") {
  for (int round = 0; round < 200; ++round) {
    FakeCard card;
    Process first(card);
    REQUIRE(first.charge_up_to(700) == 700);
    std::deque<Process> others;
    for (int count = 0; count < 3; ++count) others.emplace_back(card);
    std::atomic<Bytes> sum = 700;
    {
      std::vector<std::jthread> threads;
      threads.reserve(others.size());
      for (Process& process : others) threads.emplace_back([&] { sum += process.charge_up_to(90); });
    }
    REQUIRE(sum <= 800);
  }
}

TEST_CASE("the check finds a charge over the allowance, unless an allocation had no other way") {
  Broker broker(800);
  broker.allowance().change_charge(0, 801);
  CHECK_FALSE(broker.keeps_its_bound());
  broker.allowance().note_overdraft(1);
  CHECK(broker.keeps_its_bound());
}
