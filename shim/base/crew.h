// The helper threads of one NUMA node, for copies, pinning and registration. They sleep unless a job has
// pieces for them.
//
// Nothing says cheaply which of a process's cores are idle, so each helper finds out for itself: it offers
// its core to any other thread before it takes a piece. The job's owner does the pieces that no helper comes
// for.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <mutex>
#include <vector>

#include "pool/base/clock.h"
#include "shim/base/pieces.h"

namespace cupool {

// Never destroyed once it is in use.
class Crew {
 public:
  // Each copy takes a ring of staging memory. More at once would only share the same helpers and link.
  static constexpr std::size_t kMostJobs = 4;

  struct Need {
    unsigned helpers = 0;
    // The helpers take their share of a core even where another thread wants it. That pays only for a long
    // job, since the thread that is displaced may not get its core back for milliseconds.
    bool insists = false;
  };

  static Crew& of_node(unsigned node);

  // How many the process's cores and quota allow. It takes no lock, except for a look every few milliseconds.
  unsigned room_for_helpers();

  // Null if too many jobs are under way. Starts the threads that are missing.
  Pieces* begin_job(Need need);
  void end_job(Pieces& pieces);
  // Call whenever there are new pieces.
  void wake();

  // Does a piece, or else waits a moment for the helpers. `idle_since` starts at 0, and is kept between
  // calls.
  void work_or_wait(Pieces& pieces, Nanoseconds& idle_since);
  // Closes the job, and waits for the pieces that have been taken.
  void settle(Pieces& pieces);

 private:
  struct alignas(64) Helper {
    void run() { crew->help(*this); }

    Crew* crew = nullptr;
    pthread_t thread{};
    std::atomic<bool> at_work = false;
    std::atomic<bool> is_on_loaned_core = false;
    std::atomic<Nanoseconds> cpu_time_seen = 0;
  };

  explicit Crew(unsigned node);
  void look_at_the_cores();
  void help(Helper& helper);
  bool do_a_piece(Helper& helper);
  [[nodiscard]] bool has_pieces_to_come() const;
  void lend_core_to_stalled_helpers();

  const cpu_set_t node_cores_;
  // The helpers inherit these, and would fault on memory that only a caller with others can reach.
  const unsigned key_rights_;
  std::vector<Helper> helpers_;  // Its size never changes.
  std::atomic<unsigned> started_ = 0;
  // For starting threads, and for what follows, up to the semaphore. It is locked with signals blocked, since
  // a handler may jump out of a copy.
  std::mutex mutex_;
  cpu_set_t cores_{};
  std::array<Need, kMostJobs> needs_{};  // No helpers for a place that is free.
  Nanoseconds last_job_ended_at_ = 0;
  sem_t calls_{};
  std::atomic<Nanoseconds> next_look_ = 0;
  std::atomic<unsigned> room_for_helpers_ = 0;
  std::atomic<unsigned> wanted_ = 0;
  std::atomic<unsigned> insisting_jobs_ = 0;
  std::atomic<bool> in_a_series_ = false;  // The latest job began right after the one before it.
  alignas(64) std::atomic<unsigned> awake_ = 0;
  std::array<Pieces, kMostJobs> jobs_;
};

// Calls `task` for each number below `count`, on this thread and on up to so many helpers.
void share_out(std::uint64_t count, unsigned node, unsigned helpers,
               const std::function<void(std::uint64_t)>& task);

}  // namespace cupool
