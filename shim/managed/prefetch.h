// Moves managed blocks to the device ahead of the first kernel that names them, as a tuned program would.
//
// How much of new blocks is moved is bounded by a LossBudget. Where that covers only the start of a block
// that the host has filled, the launch goes on to watch the kernel. Once the kernel has faulted in a page
// just past that start, the guess has proved right, its charge is refunded, and the next part follows.
#pragma once

#include <vector>

#include "pool/policy/loss_budget.h"
#include "shim/managed/blocks.h"
#include "shim/managed/launch.h"

namespace cupool {

// The prefetches of one launch. No failure of theirs reaches the program.
class LaunchPrefetches {
 public:
  // Call before the launch.
  explicit LaunchPrefetches(const Launch& launch) noexcept;
  // Call once the launch has succeeded.
  void follow_the_kernel() noexcept;

 private:
  struct Move {
    NamedBlock rest;
    // What is refunded if the kernel reaches the rest. 0 if that cannot be seen.
    LossBudget::Time at_stake{};
  };

  void plan(const std::vector<NamedBlock>& new_blocks);
  static void move_next_part(Move& move, std::size_t sharers);

  std::vector<Move> moves_;
};

}  // namespace cupool
