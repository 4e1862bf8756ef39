// Ties a pool's pending blocks to CUDA events, and passes their lanes as those complete.
//
// Safety rests on these events alone. What the hooks see of the program's own events only says where reuse
// adds no new dependency; the reusing stream still waits for the real event.
#pragma once

#include <atomic>
#include <unordered_map>

#include "pool/base/held_locks.h"
#include "pool/cache/pool.h"
#include "pool/reclaim/waiter.h"
#include "shim/sync/context.h"
#include "shim/sync/event_lanes.h"

namespace cupool {

struct Stream {
  CUstream handle = nullptr;
  Lane lane = 0;  // The driver's stream id, which unlike the handle is never reused.
};

// Nothing unless the stream runs in `context` and the driver gives it an id.
std::optional<Stream> stream_in(const Context& context, CUstream handle);

class PendingFrees final : public Waiter {
 public:
  PendingFrees(Pool& pool, Context& context, bool host_visible)
      : pool_(pool), context_(context), host_visible_(host_visible), lanes_(context.barrier()) {}

  // These two are safe on a thread that is not using the context.
  [[gnu::noinline]] void settle(Effort effort) override;
  bool await_oldest_frees(Nanoseconds deadline) override;

  // False, with the claim still open, if no event could be recorded on the stream.
  bool free_on_stream(const Claim& claim, Stream stream);
  // Makes the stream wait for the free that `allocation` reuses.
  CUresult order_after(const Allocation& allocation, Stream stream);
  // Covers every free on the context's lane so far with one event.
  [[gnu::noinline]] void close_batch();
  [[gnu::noinline]] void poll();
  // These do the same as free_on_stream() and poll(), but make their driver calls outside the lock. They are
  // for a staged copy, to which a signal handler may never return. No other thread may use the stream.
  bool free_on_stream_in_a_copy(const Claim& claim, Stream stream);
  void poll_in_a_copy();
  // Waits for the whole context, after which nothing is pending.
  [[gnu::noinline]] Waited drain();
  void forget();

  void note_record(CUevent event, Lane lane);
  void note_wait(Lane lane, CUevent event);
  [[nodiscard]] bool any() const { return any_.load(std::memory_order_relaxed); }

 private:
  template <typename Record>
  bool add_checkpoint(Lane lane, Record record);
  template <typename Record>
  bool append_checkpoint(Lane lane, Record record);
  void retire(Lane lane, Tick known_complete);
  void retire_all(Tick known_complete);
  void reorder();
  void wait();
  bool all_retired_up_to(Tick tick);

  Pool& pool_;
  Context& context_;
  const bool host_visible_;
  std::atomic<bool> any_ = false;
  std::atomic<std::uint64_t> batches_closed_ = 0;
  std::atomic<std::uint64_t> batches_done_ = 0;
  std::atomic<std::uint64_t> slow_batches_ = 0;  // Up to here, not worth waiting for.
  std::atomic<Tick> given_up_on_ = 0;            // A wait for the frees up to here has run out of time.
  // Held across driver calls that queue or query, never across one that waits for the GPU. Queueing can
  // still block, so polling is skipped while this is taken.
  Mutex mutex_;
  EventLanes lanes_;
  Tick last_batch_ = 0;
  Mutex marks_mutex_;  // Never held across a driver call, so the program's own calls can wait for it.
  std::unordered_map<CUevent, Mark> marks_;
};

}  // namespace cupool
