// Holds back new GPU work while cupool gives memory back through a real free, and knows who is launching.
//
// The driver's free waits for all work and blocks every other thread's calls meanwhile. A kernel that waits
// for the host, launched between cupool's check that the GPU is idle and that free, would hang the program.
#pragma once

#include <array>
#include <atomic>
#include <functional>

#include "pool/base/clock.h"
#include "shim/sync/stream_hold.h"

namespace cupool {

// Marks a call that queues work. It also waits for a StreamHold on its stream.
class Submission {
 public:
  explicit Submission(Destination destination) {
    if (own_slot == kNoSlot) take_slot();
    slots[own_slot].stream.store(destination.stream, std::memory_order_relaxed);
    slots[own_slot].context.store(destination.context, std::memory_order_relaxed);
    std::atomic<unsigned>& calls = slots[own_slot].calls;
    if (own_slot != kSharedSlot && closer_fences.load(std::memory_order_acquire)) {
      calls.store(calls.load(std::memory_order_relaxed) + 1, std::memory_order_release);
      std::atomic_signal_fence(std::memory_order_seq_cst);
    } else {
      ++calls;
    }
    slots[own_slot].used.store(true, std::memory_order_relaxed);
    if (closed.load() || StreamHold::any()) wait_until_open(destination);
  }
  ~Submission() {
    // In this order, whoever has closed the gate sees the new generation.
    if (generations.load(std::memory_order_relaxed) % 2 == 0) generations |= 1;
    leave();
  }
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  // Moves the memory fence from every launch to the rare closing of the gate. Takes milliseconds.
  static void make_cheap();
  static bool any_so_far();
  // A number that has changed if another thread has finished a call in between.
  static std::uint64_t finished_by_others();
  // Call after closing the gate or taking a hold. Waits for the calls under way that are `in_the_way`.
  static bool await_others(const std::function<bool(Destination)>& in_the_way, Nanoseconds deadline);
  // Whether no other thread has queued work lately. It sees only as finely as it is called.
  static bool others_are_quiet();
  // A number that has changed since the last call if work was submitted in between.
  static std::uint64_t generation() {
    std::uint64_t seen = generations.load();
    const std::uint64_t even = seen + seen % 2;
    if (seen != even) generations.compare_exchange_strong(seen, even);
    return even;
  }

 private:
  friend class ClosedGate;
  // Threads beyond this many share the last slot, at the price of a locked instruction.
  static constexpr unsigned kSlots = 256;
  static constexpr unsigned kSharedSlot = kSlots - 1;
  static constexpr unsigned kNoSlot = kSlots;
  struct alignas(64) Slot {
    std::atomic<unsigned> calls;
    std::atomic<bool> used;
    std::atomic<std::uint64_t> finished;
    // The Destination of the latest call.
    std::atomic<CUstream> stream;
    std::atomic<CUcontext> context;
    std::atomic<Nanoseconds> busy_until;
  };

  static unsigned slots_in_use();
  static bool is_own(unsigned number) { return number == own_slot && number != kSharedSlot; }
  [[gnu::cold, gnu::noinline]] static void take_slot();
  [[gnu::cold, gnu::noinline]] static void wait_until_open(Destination destination);
  // A slot of one's own needs no second locked instruction.
  static void leave() {
    std::atomic<unsigned>& calls = slots[own_slot].calls;
    std::atomic<std::uint64_t>& finished = slots[own_slot].finished;
    if (own_slot == kSharedSlot) {
      ++finished;
      --calls;
    } else {
      finished.store(finished.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
      calls.store(calls.load(std::memory_order_relaxed) - 1, std::memory_order_release);
    }
  }

  static inline constinit std::array<Slot, kSlots> slots{};
  static inline constinit std::atomic<bool> closed = false;
  static inline constinit std::atomic<unsigned> waiting = 0;
  static inline constinit std::atomic<bool> closer_fences = false;
  // Odd if work has been submitted since generation() last looked.
  static inline constinit std::atomic<std::uint64_t> generations = 0;
  static inline constinit thread_local unsigned own_slot = kNoSlot;
};

class ClosedGate {
 public:
  // Gives up at `deadline` if another thread holds the gate or a submission does not return.
  explicit ClosedGate(Nanoseconds deadline);
  ~ClosedGate();
  ClosedGate(const ClosedGate&) = delete;
  ClosedGate& operator=(const ClosedGate&) = delete;

  explicit operator bool() const { return drained_; }
  static bool holds_anyone() { return Submission::waiting.load() != 0; }

 private:
  bool closed_ = false;
  bool drained_ = false;
};

}  // namespace cupool
