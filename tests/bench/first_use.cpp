// The loads on managed memory that are about what happens first in a process: bench_first_use LOAD BYTES.
// stages/managed.py has their sizes and bounds. With PREFETCH_BY_HAND set, they prefetch as a tuned program
// does.
#include "tests/bench/managed_turn.h"
#include "tests/bench/managed_uses.h"

namespace {

constexpr std::array kSizeNames{std::pair(4 * kKiB, "4K"),     std::pair(64 * kKiB, "64K"),
                                std::pair(256 * kKiB, "256K"), std::pair(kMiB, "1M"),
                                std::pair(4 * kMiB, "4M"),     std::pair(64 * kMiB, "64M")};

template <typename Body>
double time_of(Body body, int times = 1) {
  const auto start = Clock::now();
  for (int time = 0; time < times; ++time) body();
  return microseconds_since(start) / times;
}

template <bool kHostFillsIt>
Figures first_kernel(Work& work, std::size_t bytes) {
  Managed block(bytes);
  if (kHostFillsIt) work.host_writes(block);
  const double time = time_of([&] {
    if (std::getenv("PREFETCH_BY_HAND") != nullptr) work.prefetch(block, 0);
    kHostFillsIt ? work.kernel_reads(block) : work.kernel_writes(block);
    work.wait();
  });
  work.check_every_byte([&] { work.audit(block); });
  return {{"time", time}};
}

template <void (*use)(Work&, Block&)>
Figures first_steps(Work& work, std::size_t largest) {
  constexpr int kSteps = 20;
  Figures figures;
  for (const auto& [bytes, name] : kSizeNames) {
    if (bytes <= largest) figures[name] = time_of([&, size = bytes] { temporary<use>(work, size); }, kSteps);
  }
  return figures;
}

Figures after_host_use(Work& work, std::size_t largest) {
  constexpr int kHostSteps = 5;
  constexpr int kStepsToAdapt = 10;
  constexpr int kTimedSteps = 30;
  Figures figures;
  for (const auto& [bytes, name] : kSizeNames) {
    if (bytes > largest) continue;
    const auto kernel_only = [&, size = bytes] { temporary<use_on_device>(work, size); };
    for (int step = 0; step < kHostSteps; ++step) temporary<use_as_input>(work, bytes);
    time_of(kernel_only, kStepsToAdapt);
    figures[name] = time_of(kernel_only, kTimedSteps);
  }
  return figures;
}

// The rest are chosen to make a prefetch lose. Their launches are wide enough for all of the block.

template <bool kHostUsesIt, std::size_t kPercentUsed, int kBlocks = 1>
Figures kernel_on_a_part(Work& work, std::size_t bytes) {
  const auto step = [&] {
    Managed block(bytes);
    if (kHostUsesIt) work.host_writes(block);
    work.kernel_reads_the_start(block, std::max(4 * kKiB, bytes / kMiB * kPercentUsed / 100 * kMiB));
    work.wait();
    if (kHostUsesIt) work.host_reads(block);
  };
  return {{"time", time_of(step, kBlocks) * kBlocks}};
}

// Bare, the kernel's page faults pass while the host works.
Figures host_works_meanwhile(Work& work, std::size_t bytes) {
  constexpr std::chrono::microseconds kFaultsPerMiB(100);
  Managed block(bytes);
  work.host_writes(block);
  const auto step = [&] {
    work.kernel_reads(block);
    std::this_thread::sleep_for(kFaultsPerMiB * (bytes / kMiB));
    work.wait();
  };
  return {{"time", time_of(step)}};
}

Figures launches_beside_new_blocks(Work& work, std::size_t bytes) {
  constexpr int kBlocks = 200;
  constexpr int kLaunches = 500;
  Block on_device{allocate(4 * kKiB), 4 * kKiB};
  const auto step = [&] {
    const Managed unused(bytes);
    for (int launch = 0; launch < kLaunches; ++launch) work.kernel_writes(on_device);
  };
  return {{"time", time_of(step, kBlocks) * kBlocks}};
}

const std::map<std::string, Figures (*)(Work&, std::size_t)> kLoads{
    {"first-kernel-untouched", first_kernel<false>},
    {"first-kernel-filled", first_kernel<true>},
    {"first-steps-host-writes", first_steps<use_as_input>},
    {"first-steps-round-trip", first_steps<use_both_ways>},
    {"after-host-use", after_host_use},
    {"one-page-untouched", kernel_on_a_part<false, 0>},
    {"one-page-untouched-loop", kernel_on_a_part<false, 0, 2000>},
    {"one-page-filled", kernel_on_a_part<true, 0>},
    {"one-page-filled-loop", kernel_on_a_part<true, 0, 20>},
    {"half-filled", kernel_on_a_part<true, 50>},
    {"host-works-meanwhile", host_works_meanwhile},
    {"launches-beside-new-blocks", launches_beside_new_blocks}};

}  // namespace

int main(int count, char** arguments) {
  EXPECT_EQ(count, 3);
  use_primary_context();
  Work work;
  const std::size_t bytes = std::stoull(arguments[2]);
  exit_without_room(2 * bytes);
  // The first launch and the first page fault of a process are slow, whatever the block.
  temporary<use_on_device>(work, 4 * kKiB);
  const Figures figures = kLoads.at(arguments[1])(work, bytes);
  work.check_every_byte([] {});
  print_answer("0", figures);
}
