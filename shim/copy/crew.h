// The helper threads of one NUMA node. They sleep unless a copy has pieces for them.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <mutex>
#include <vector>

#include "pool/base/clock.h"
#include "shim/copy/host_work.h"

namespace cupool {

// Never destroyed once it is in use.
class Crew {
 public:
  // Each copy takes a ring of staging memory. More at once would only share the same helpers and link.
  static constexpr std::size_t kMostCopies = 4;

  static Crew& of_node(unsigned node);

  // How many the machine has room for now. It takes no lock, except for a look every few milliseconds.
  unsigned room_for_helpers();

  // Null if too many copies are under way. Starts the threads that are missing.
  HostWork* begin_copy(unsigned helpers);
  void end_copy(HostWork& work);
  // Call whenever there are new pieces.
  void wake();

 private:
  explicit Crew(unsigned node);
  void look_at_the_machine();
  void help();
  bool move_a_piece();

  const cpu_set_t node_cores_;
  const unsigned most_threads_;
  // The helpers inherit these, and would fault on memory that only a caller with others can reach.
  const unsigned key_rights_;
  std::mutex mutex_;  // For what follows, up to the semaphore.
  cpu_set_t cores_{};
  std::vector<pthread_t> threads_;
  std::array<unsigned, kMostCopies> helpers_wanted_by_{};  // 0 for a place that is free.
  sem_t calls_{};
  std::atomic<Nanoseconds> next_look_ = 0;
  std::atomic<unsigned> room_for_helpers_ = 0;
  std::atomic<unsigned> wanted_ = 0;
  alignas(64) std::atomic<unsigned> awake_ = 0;
  std::array<HostWork, kMostCopies> works_;
};

}  // namespace cupool
