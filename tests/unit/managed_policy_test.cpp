#include "pool/policy/loss_budget.h"
#include "pool/policy/reuse_history.h"
#include "tests/unit/catch.h"

using namespace cupool;
using namespace std::chrono_literals;

TEST_CASE("a loss at one size leaves other sizes alone") {
  ReuseHistory history;
  CHECK(history.favours_reuse(4 * kMiB));
  history.note(4 * kMiB, true);
  CHECK_FALSE(history.favours_reuse(4 * kMiB));
  CHECK_FALSE(history.favours_reuse(3 * kMiB));
  CHECK(history.favours_reuse(2 * kMiB));
  CHECK(history.favours_reuse(5 * kMiB));
}

TEST_CASE("reuse resumes within ten blocks, however long it has lost") {
  ReuseHistory history;
  for (int block = 0; block < 1000; ++block) history.note(kMiB, true);
  int blocks = 0;
  for (; !history.favours_reuse(kMiB); ++blocks) history.note(kMiB, false);
  CHECK(blocks <= 10);
}

TEST_CASE("a rare loss costs few blocks, and a frequent one ends reuse") {
  const auto reused_of_1000 = [](int one_in) {
    ReuseHistory history;
    int reused = 0;
    for (int block = 0; block < 1000; ++block) {
      reused += history.favours_reuse(kMiB) ? 1 : 0;
      history.note(kMiB, block % one_in == 0);
    }
    return reused;
  };
  CHECK(reused_of_1000(100) >= 950);
  CHECK(reused_of_1000(3) == 1);
}

TEST_CASE("guesses that are all wrong lose less than a tenth of the run") {
  LossBudget budget;
  LossBudget::Time run = 0ns;
  LossBudget::Time lost = 0ns;
  for (int step = 0; step < 1000; ++step) {
    run += 1ms;
    const LossBudget::Time loss = budget.balance(in_nanoseconds(run));
    budget.charge(loss);
    run += loss;
    lost += loss;
  }
  CHECK(lost > run / 20);
  CHECK(lost < run / 10);
}

TEST_CASE("a long run saves up for no long stall, and a right guess costs nothing") {
  LossBudget budget;
  const Nanoseconds day = in_nanoseconds(24h);
  const LossBudget::Time saved = budget.balance(day);
  CHECK(saved == 250ms);
  budget.charge(300ms);
  CHECK(budget.balance(day) == -50ms);
  budget.refund(300ms);
  CHECK(budget.balance(day) == saved);
}
