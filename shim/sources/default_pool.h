// The driver's default pool of a device, from which cudaMallocAsync is served.
//
// The driver empties that pool at every synchronization. cupool raises its release threshold and trims it
// itself, by the rules of its own cache. The program is shown the pool as it would be bare, so what the
// driver would have released is cleared before the next allocation.
#pragma once

#include <functional>
#include <mutex>

#include "pool/cache/budget.h"
#include "pool/policy/outside_cache.h"
#include "shim/interpose/cuda_api.h"
#include "shim/sources/pool_scrubber.h"

namespace cupool {

class DefaultPool {
 public:
  // What is kept stays within the limits of `budget`, beside what that holds.
  DefaultPool(CUdevice device, const Budget& budget);

  // Call before each allocation from any pool.
  void prepare_allocation() {
    if (synchronized_.load() || holds_old_bytes_.load()) clear_or_empty();
  }
  // Call for each allocation. True if it has just raised the threshold.
  bool note_allocation() {
    if (!used_.load(std::memory_order_relaxed)) used_ = true;
    return state_.load(std::memory_order_relaxed) == State::untouched && raise();
  }
  void note_free() {
    if (raised() && latest_.load(std::memory_order_relaxed) != Latest::free) latest_ = Latest::free;
  }
  // Call where the driver would have emptied the pool. Looking at it costs as much as an idle
  // synchronization, so only the first after a free does. What finishes later is left to cupool's own thread.
  void note_synchronization() {
    const Latest latest = latest_.load(std::memory_order_relaxed);
    if (!raised() || (latest == Latest::synchronization && synchronized_.load() == clears_)) return;
    if (latest == Latest::free && try_to_trim()) return;
    latest_ = Latest::synchronization;
    synchronized_ = clears_;
  }
  // Call from time to time on cupool's own thread.
  void tend(Nanoseconds now);

  // Gives the bytes released.
  Bytes empty();
  // The same, but only if it holds something that the driver would have released by now.
  Bytes empty_as_if_bare() { return may_keep_any() ? empty() : 0; }
  // What it held, when last looked at, that the driver would have released.
  [[nodiscard]] Bytes kept() const { return kept_.load(); }
  // Makes the program's own query of an attribute.
  CUresult read(CUmemPool_attribute attribute, void* value, const std::function<CUresult()>& by_driver);
  void note_reset(CUmemPool_attribute attribute);

  // Undoes everything, until the next allocation.
  void restore();

  [[nodiscard]] bool raised() const { return state_.load(std::memory_order_relaxed) == State::raised; }
  [[nodiscard]] bool is(CUmemoryPool pool) const { return pool != nullptr && handle_ == pool; }
  // No threshold is raised after this. Restore the pools next.
  static void leave_to_the_program() { programs_own = true; }

 private:
  enum class State : std::uint8_t { untouched, raised, left_alone };
  enum class Latest : std::uint8_t { trim, free, synchronization };

  [[gnu::noinline]] bool raise();
  [[gnu::noinline]] bool try_to_trim();
  void take_note_of_synchronizations();
  void trim_to_allowance();
  [[gnu::noinline]] void clear_or_empty();
  [[nodiscard]] Bytes worth_clearing(Bytes held, Bytes used);
  [[nodiscard]] bool may_keep_any() const { return kept() != 0 || latest_ == Latest::synchronization; }
  [[nodiscard]] Bytes figure(CUmemPool_attribute attribute) const { return figure_of(handle_, attribute); }
  bool set_threshold(cuuint64_t bytes);
  // Gives what the pool holds afterwards.
  Bytes trim(Bytes held, Bytes most);
  Bytes release_all(bool urgent);

  static inline constinit std::atomic<bool> programs_own = false;

  const CUdevice device_;
  const Budget& budget_;
  const bool clears_;
  std::atomic<State> state_ = State::untouched;
  std::atomic<CUmemoryPool> handle_ = nullptr;
  std::atomic<Latest> latest_ = Latest::trim;
  std::atomic<bool> used_ = false;
  std::atomic<Bytes> kept_ = 0;
  // A synchronization sets this without the lock, and the lock's holder moves it to `holds_old_bytes_`.
  std::atomic<bool> synchronized_ = false;
  std::atomic<bool> holds_old_bytes_ = false;  // Changed only under the lock.
  std::mutex mutex_;                           // For the policy, and for every change of the driver's pool.
  OutsideCache policy_;
  bool restore_failed_ = false;
  PoolScrubber scrubber_;
  unsigned synchronizations_to_sit_out_ = 0;
  unsigned last_pause_ = 0;
};

}  // namespace cupool
