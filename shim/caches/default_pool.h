// One of the driver's default pools: a device's, from which cudaMallocAsync is served, or one of pinned
// memory.
//
// The driver empties such a pool at every synchronization. cupool raises its release threshold and trims it
// itself, to what the allowance has room for. The program is shown the pool as it would be bare, so what the
// driver would have released is cleared before the next allocation.
#pragma once

#include <functional>

#include "config/memory_kinds.h"
#include "pool/base/held_locks.h"
#include "pool/cache/budget.h"
#include "pool/reclaim/broker.h"
#include "shim/caches/pool_scrubber.h"
#include "shim/interpose/driver.h"

namespace cupool {

class DefaultPool final : public Cache {
 public:
  // A device's pool. What is kept stays within the user's limits, beside what cupool's own pools hold.
  DefaultPool(const Device& device, Broker& broker, const Budget& own_pools)
      : DefaultPool(&device, nullptr, broker, own_pools) {}
  // A pool of pinned memory. Neither kind is ever destroyed.
  DefaultPool(CUmemoryPool handle, Broker& broker, const Budget& own_pools)
      : DefaultPool(nullptr, handle, broker, own_pools) {}

  template <typename Visit>
  static void for_each(Visit visit) {
    for (DefaultPool* pool = newest.load(); pool != nullptr; pool = pool->older_) visit(*pool);
  }
  // Null for a pool of the program's own, and for a device's pool before its first use.
  static DefaultPool* find(CUmemoryPool handle);
  [[nodiscard]] bool has_handle(CUmemoryPool handle) const { return handle != nullptr && handle_ == handle; }
  [[nodiscard]] MemoryKind kind() const {
    return device_ != nullptr ? MemoryKind::device : MemoryKind::pinned;
  }
  // Whether the program may use it in that device's contexts.
  [[nodiscard]] bool serves(const Device& device) const { return device_ == nullptr || device_ == &device; }

  Bytes give_back(const Demand& demand) override;
  // Live blocks keep whole pieces in the pool, so only a trim shows how much can go.
  std::optional<Bytes> releasable() override;
  void tend(Nanoseconds now, bool crowded) override;
  Budget& budget() { return budget_; }

  // Whether it may hold old bytes where the driver would give zeros. If so, call clear_or_empty() before
  // allocating from it.
  [[nodiscard]] bool needs_preparing() const { return synchronized_.load() || holds_old_bytes_.load(); }
  [[gnu::noinline]] void clear_or_empty(const PoolScrubber::Wiper& wiper);
  // The same where no lock can be taken. The next trim corrects the accounts.
  void empty_if_unprepared() const {
    if (needs_preparing()) driver::cuMemPoolTrimTo(handle_, 0);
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
  // synchronization, so that is done only if there may be something to trim.
  void note_synchronization() {
    if (!raised()) return;
    const Latest latest = latest_.load();
    if (latest == Latest::free || may_overflow_.load()) {
      trim_after_synchronization();
    } else if (latest != Latest::synchronization || synchronized_.load() != clears_) {
      leave_synchronization_for_later();
    }
  }

  // What it held, when last looked at, that the driver would have released.
  [[nodiscard]] Bytes kept() const { return kept_.load(); }
  // Makes the program's own query of an attribute.
  CUresult read(CUmemPool_attribute attribute, void* value, const std::function<CUresult()>& by_driver);
  void note_reset(CUmemPool_attribute attribute);

  // Undoes everything, until the next allocation.
  void restore();

  [[nodiscard]] bool raised() const { return state_.load(std::memory_order_relaxed) == State::raised; }
  // No threshold is raised after this. Restore the pools next.
  static void leave_to_the_program() { programs_own = true; }
  static bool is_left_to_the_program() { return programs_own; }

 private:
  enum class State : std::uint8_t { untouched, raised, left_alone };
  enum class Latest : std::uint8_t { trim, free, synchronization };

  class Turn;

  DefaultPool(const Device* device, CUmemoryPool handle, Broker& broker, const Budget& own_pools);
  [[gnu::noinline]] bool raise();
  [[gnu::noinline]] void trim_after_synchronization();
  void leave_synchronization_for_later() {
    latest_ = Latest::synchronization;
    synchronized_ = clears_;
  }
  Bytes take_allowance(Bytes wanted);
  void charge(Bytes bytes);
  void take_note_of_synchronizations();
  // Says whether any memory has gone back.
  bool trim_to_allowance();
  [[nodiscard]] Bytes worth_clearing(Bytes held, Bytes used);
  // Whether it may hold something that the driver would have released by now. Ask under the lock, since a
  // trim that is under way has not yet said what it keeps.
  [[nodiscard]] bool may_keep_any() const {
    return kept() != 0 || latest_ == Latest::synchronization || trim_is_owed_;
  }
  [[nodiscard]] Bytes figure(CUmemPool_attribute attribute) const { return figure_of(handle_, attribute); }
  bool set_threshold(cuuint64_t bytes);
  // Gives what the pool holds afterwards.
  Bytes trim(Bytes held, Bytes most);
  Bytes release_all(bool urgent);

  static inline constinit std::atomic<bool> programs_own = false;
  static inline constinit std::atomic<DefaultPool*> newest = nullptr;

  DefaultPool* older_ = nullptr;
  const Device* const device_;  // Null for pinned memory.
  Broker& broker_;
  const Budget& own_pools_;
  Budget budget_;
  const bool clears_;
  std::atomic<State> state_ = State::untouched;
  std::atomic<CUmemoryPool> handle_;
  std::atomic<Latest> latest_ = Latest::trim;
  std::atomic<bool> used_ = false;
  Nanoseconds used_at_ = 0;  // Only for tend().
  std::atomic<Bytes> kept_ = 0;
  // A synchronization sets this without the lock, and the lock's holder moves it to `holds_old_bytes_`.
  std::atomic<bool> synchronized_ = false;
  std::atomic<bool> holds_old_bytes_ = false;  // Changed only under the lock.
  // The pool holds more than is charged, which a free that has not finished yet could leave unused.
  std::atomic<bool> may_overflow_ = false;
  // A synchronization has found the lock taken, and left its trim to the holder.
  std::atomic<bool> trim_is_owed_ = false;
  std::atomic<bool> scrubber_holds_a_block_ = false;
  Mutex mutex_;  // For every change of the driver's pool, and for what follows.
  Bytes charged_ = 0;
  bool restore_failed_ = false;
  PoolScrubber scrubber_;
  unsigned synchronizations_to_sit_out_ = 0;
  unsigned last_pause_ = 0;
};

}  // namespace cupool
