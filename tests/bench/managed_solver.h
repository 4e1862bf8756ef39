// The allocations of a multigrid solver on managed memory, for any allocator with the calls of
// allocators.cuh.
//
// A cycle goes down through ever coarser levels and up again. Each level prefetches and uses two temporaries,
// whose sizes change from cycle to cycle as the mesh adapts. The host then reads the residual.
#pragma once

#include <random>

#include "tests/bench/managed_turn.h"

template <typename Allocator>
class Solver {
 public:
  Solver(Allocator& allocator, Work& work, std::size_t bytes)
      : allocator_(allocator), work_(work), bytes_(bytes) {}

  Answer time() {
    return time_steps(work_, [&] { solve(); });
  }

  // The most bytes that the card lost. It must be a process's first turn, before it has a
  // cache, and no other process may allocate meanwhile.
  Answer peak_memory() {
    // A cache has its final size once the program has come back for what it freed.
    constexpr int kSolves = 3;
    const std::size_t free_before = free_device_bytes();
    least_free_ = free_before;
    work_.check_every_byte([&] {
      for (int repeat = 0; repeat < kSolves; ++repeat) solve();
    });
    return {Figures{{"peak memory", static_cast<double>(free_before - least_free_)}}};
  }

 private:
  // With a level a third of the last, 64 MiB comes down to blocks that share pages.
  static constexpr int kLevels = 6;
  static constexpr std::size_t kCoarsening = 3;
  // Enough different sizes that a cache of exact sizes would not do.
  static constexpr int kCycles = 8;

  Block temporary(std::size_t bytes) {
    bytes = std::max(kPieceBytes, bytes / kPieceBytes * kPieceBytes);
    Block block{address_of(allocator_.allocate(bytes)), bytes};
    work_.prefetch(block, 0);
    work_.kernel_writes(block);
    return block;
  }

  void free(const Block& block) {
    if (least_free_ != 0) {
      work_.wait();
      least_free_ = std::min(least_free_, free_device_bytes());
    }
    allocator_.free(pointer_to(block.address), block.bytes);
  }

  // Between half of `bytes` and all of it.
  std::size_t adapted(std::size_t bytes) { return bytes - random_() % (bytes / 2 + 1); }

  void descend(const Block& finer, std::size_t bytes, int levels) {
    const Block correction = temporary(adapted(bytes));
    const Block scratch = temporary(adapted(bytes));
    work_.kernel_reads(finer);
    work_.kernel_reads(scratch);
    free(scratch);
    if (levels > 1) descend(correction, bytes / kCoarsening, levels - 1);
    work_.kernel_reads(correction);
    free(correction);
  }

  void solve() {
    // Every solve, of every contender, has the same sizes.
    random_.seed();
    const Block solution = temporary(bytes_);
    for (int cycle = 0; cycle < kCycles; ++cycle) {
      descend(solution, bytes_, kLevels);
      const Block residual = temporary(kPieceBytes);
      work_.wait();
      work_.host_reads(residual);
      free(residual);
    }
    free(solution);
  }

  Allocator& allocator_;
  Work& work_;
  std::size_t bytes_;
  std::minstd_rand random_;
  std::size_t least_free_ = 0;  // 0 while memory is not watched.
};

// For the loads solver and solver-memory.
template <typename Allocator>
Answer run_solver(Allocator& allocator, Work& work, const Request& request) {
  Solver<Allocator> solver(allocator, work, request.bytes);
  return request.load == "solver-memory" ? solver.peak_memory() : solver.time();
}
