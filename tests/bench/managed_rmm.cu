// The solver of managed_solver.h on RMM's pool over managed memory.
#include <rmm/mr/device/managed_memory_resource.hpp>

#include "tests/bench/allocators.cuh"
#include "tests/bench/managed_solver.h"

int main() {
  skip_without_gpu();
  exit_without_room(kMostHeld);
  // The pool never has to grow, which is its best case. Pages that it does not touch take no memory.
  RmmPool<rmm::mr::managed_memory_resource, kMostHeld, kMostHeld> allocator;
  Work work;
  answer_requests([&](const std::string& line) { return run_solver(allocator, work, begin_turn(line)); });
}
