#include "shim/sync/submission_gate.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "pool/base/wait.h"

namespace cupool {
namespace {

constinit std::atomic<std::uint64_t> slots_taken = 0;
constinit thread_local bool holds_gate = false;

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void Submission::make_cheap() { closer_fences = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED); }

unsigned Submission::slots_in_use() {
  return static_cast<unsigned>(std::min<std::uint64_t>(slots_taken.load(), kSlots));
}

bool Submission::any_so_far() { return slots_taken.load() != 0; }

void Submission::take_slot() {
  own_slot = static_cast<unsigned>(std::min<std::uint64_t>(slots_taken++, kSharedSlot));
}

bool Submission::others_are_quiet() {
  // Longer than the pauses between the steps of a program that is at work.
  constexpr std::chrono::seconds kQuietTime(1);
  const Nanoseconds now = monotonic_now();
  bool quiet = true;
  for (unsigned number = 0; number < slots_in_use(); ++number) {
    Slot& slot = slots.at(number);
    if (slot.used.load() || slot.calls.load() != 0) {
      slot.busy_until = now + in_nanoseconds(kQuietTime);
      slot.used = false;
    }
    quiet = quiet && (is_own(number) || slot.busy_until < now);
  }
  return quiet;
}

void Submission::wait_until_open(Destination destination) {
  const auto is_closed = [] { return !holds_gate && closed.load(); };
  for (; is_closed() || StreamHold::blocks(destination); ++slots[own_slot].calls) {
    leave();
    StreamHold::wait_out(destination);
    ++waiting;
    wait_until(kNoDeadline, [&] { return !is_closed(); });
    --waiting;
  }
}

std::uint64_t Submission::finished_by_others() {
  std::uint64_t sum = 0;
  for (unsigned number = 0; number < slots_in_use(); ++number)
    sum += is_own(number) ? 0 : slots.at(number).finished.load();
  return sum;
}

bool Submission::await_others(const std::function<bool(Destination)>& in_the_way, Nanoseconds deadline) {
  // A thread that takes its slot after this has passed a fence of its own.
  const unsigned used = slots_in_use();
  if (used == 0 || (used == 1 && is_own(0))) return true;
  if (closer_fences.load() && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return false;
  for (unsigned number = 0; number < used; ++number) {
    const Slot& slot = slots.at(number);
    const auto destination = [&] {
      return number == kSharedSlot ? Destination() : Destination{slot.stream, slot.context};
    };
    const auto is_clear = [&] {
      return is_own(number) || slot.calls.load() == 0 || !in_the_way(destination());
    };
    if (!wait_until(deadline, is_clear)) return false;
  }
  return true;
}

ClosedGate::ClosedGate(Nanoseconds deadline) {
  if (!wait_until(deadline, [] { return !Submission::closed.exchange(true); })) return;
  closed_ = holds_gate = true;
  drained_ = Submission::await_others([](Destination) { return true; }, deadline);
}

ClosedGate::~ClosedGate() {
  if (!closed_) return;
  holds_gate = false;
  Submission::closed = false;
}

}  // namespace cupool
