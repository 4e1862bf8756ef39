// Ties a pool's pending blocks to CUDA events, and tells the pool as they complete.
//
// Safety rests on these events alone. What the hooks see of the program's own events only says where reuse
// adds no new dependency; the reusing stream still waits for the real event.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "pool/pool.h"
#include "shim/memory/barrier.h"

namespace cupool {

struct Stream {
  CUstream handle = nullptr;
  Lane lane = 0;  // The driver's stream id, which unlike the handle is never reused.
};

class PendingWork {
 public:
  PendingWork(Pool& pool, Barrier& barrier) : pool_(pool), barrier_(barrier) {}

  // False, with the claim still open, if no event could be recorded on the stream.
  bool free_on_stream(const Claim& claim, Stream stream);
  // Makes the stream wait for the free that `allocation` reuses.
  CUresult order_after(const Allocation& allocation, Stream stream);
  // Covers every free on the context's lane so far with one event.
  void close_batch();
  void poll();
  // Gives the oldest batch a moment to complete, if newer ones keep the GPU busy meanwhile. True if it did.
  bool await_oldest_batch();
  // Waits for the whole context, after which nothing is pending.
  Waited drain();
  void forget();

  void note_record(CUevent event, Lane lane);
  void note_wait(Lane lane, CUevent event);
  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }

 private:
  struct Checkpoint {
    Tick tick = 0;
    CUevent event = nullptr;
  };
  using Lanes = std::map<Lane, std::deque<Checkpoint>>;

  template <typename Record>
  bool add_checkpoint(Lane lane, Record record);
  Lanes::iterator retire(Lanes::iterator lane, Tick known_complete);

  Pool& pool_;
  Barrier& barrier_;
  std::atomic<bool> any_ = false;
  std::atomic<std::uint64_t> batches_closed_ = 0;
  std::atomic<std::uint64_t> batches_done_ = 0;
  std::atomic<std::uint64_t> slow_batches_ = 0;  // Up to here, not worth waiting for.
  // Held across driver calls that queue or query, never across one that waits for the GPU. Queueing can
  // still block, so what only opens chances for reuse is skipped while this is taken.
  std::mutex mutex_;
  Lanes lanes_;
  Tick last_batch_ = 0;
  std::vector<CUevent> spare_events_;
  std::size_t events_created_ = 0;
  std::unordered_map<CUevent, Mark> marks_;
};

}  // namespace cupool
