// Clears a pool's freed blocks, so that every block it hands out is zero, as the driver's new memory is.
//
// A free has just waited for the GPU, so it starts the clear, and that overlaps whatever the host does next.
// Allocations take memory that is clear already. One that finds none waits about as long as a miss costs.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "config/memory_kinds.h"
#include "pool/allocator/cleaner.h"
#include "pool/cache/pool.h"
#include "shim/memory/eraser.h"

namespace cupool {

class Clearing final : public Cleaner {
 public:
  Clearing(Pool& pool, Context& context, Eraser& eraser, const KindTraits& traits);

  // The number of the newest batch that has been queued.
  [[nodiscard]] std::uint64_t queued() const { return queued_.load(); }
  // Call once the batches up to this one are known to be clear, as they are after a barrier that began later.
  void finish(std::uint64_t batch) {
    if (batch > finished_.load(std::memory_order_relaxed)) finish_in_pool(batch);
  }
  // Call at the end of a free, once surplus segments have gone back.
  void start_if_due() {
    if (pool_.batch_is_due()) start_due_batch();
  }

  bool clear_for(Bytes bytes, Otherwise otherwise) override;
  [[nodiscard]] bool is_paused() const override;

 private:
  // A free adds one run, so clearing two at each keeps ahead.
  static constexpr std::size_t kRunsPerStep = 2;
  // Ending a lease or passing a lane can add many runs at once. The rest go in the next batch.
  static constexpr std::size_t kMostRuns = std::size_t{2} * DirtyRuns::kBatchRuns;

  struct Batch {
    bool shared_too = false;
    // Submission::generation() when the GPU was last seen idle. Without it, new work does not end the batch.
    std::optional<std::uint64_t> idle_since;
    bool beside_kernels = false;
  };

  [[gnu::noinline]] void finish_in_pool(std::uint64_t batch);
  [[gnu::noinline]] void start_due_batch();
  [[nodiscard]] bool avoids_kernels() const;
  void start_batch(const Batch& wanted);
  // Gives the bytes that it has left to the GPU.
  Bytes clear_run(Range run, bool beside_kernels);
  bool await_batches(Bytes bytes, Otherwise otherwise);

  Pool& pool_;
  Context& context_;
  Eraser& eraser_;
  const KindTraits& traits_;
  std::vector<Range> runs_;  // Guarded by the queue's mutex.
  std::atomic<std::uint64_t> queued_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
  std::atomic<std::uint64_t> overdue_ = 0;  // A wait for the batches up to here has run out of time.
};

}  // namespace cupool
