#include "pool/policy/fault_balance.h"

#include "tests/unit/catch.h"

using namespace cupool;

namespace {

struct Program {
  // Gives the share of the blocks that were pooled. Only those cause faults.
  double allocate(int blocks, Bytes bytes, unsigned faults_when_reused) {
    int pooled = 0;
    for (int block = 0; block < blocks; ++block) {
      if (!balance.admits(bytes, [this] { return faults; })) continue;
      ++pooled;
      faults += faults_when_reused;
    }
    return static_cast<double>(pooled) / blocks;
  }

  FaultBalance balance;
  std::uint64_t faults = 0;
};

}  // namespace

TEST_CASE("blocks that stay on one side are always pooled") {
  for (const Bytes bytes : {Bytes{16}, 256 * kKiB, 64 * kMiB})
    CHECK(Program().allocate(10'000, bytes, 0) == 1);
}

TEST_CASE("blocks that the host and the device use in turn are left to the driver") {
  // The faults of one use, as an H100's driver makes them.
  for (const auto& [bytes, faults] :
       {std::pair{64 * kKiB, 3U}, {256 * kKiB, 18U}, {kMiB, 5U}, {32 * kMiB, 96U}})
    CHECK(Program().allocate(10'000, bytes, faults) < 0.02);
}

TEST_CASE("reading results ends no pooling") {
  Program program;
  for (int cycle = 0; cycle < 100; ++cycle) {
    CHECK(program.allocate(1, 64 * kMiB, 1000) == 1);
    for (int step = 0; step < 10; ++step) {
      CHECK(program.allocate(5, 64 * kKiB, 0) == 1);
      CHECK(program.allocate(1, 16, 1) == 1);
    }
  }
}

TEST_CASE("the balance follows a program that changes its ways") {
  Program program;
  program.allocate(100'000, kMiB, 0);
  CHECK(program.allocate(1000, kMiB, 6) < 0.1);
  program.allocate(1000, kMiB, 0);
  CHECK(program.allocate(1000, kMiB, 0) == 1);
}
