#include "shim/memory/submission_gate.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "pool/spin_lock.h"

namespace cupool {
namespace {

constinit std::atomic<std::uint64_t> slots_taken = 0;
constinit thread_local bool holds_gate = false;

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

void Submission::make_cheap() { closer_fences = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED); }

void Submission::take_slot() {
  own_slot = static_cast<unsigned>(std::min<std::uint64_t>(slots_taken++, kSharedSlot));
}

void Submission::wait_until_open() {
  for (Backoff backoff; !holds_gate && closed.load(); ++slots[own_slot].calls) {
    leave();
    while (closed.load()) backoff.wait();
  }
}

ClosedGate::ClosedGate(Nanoseconds deadline) {
  Backoff backoff;
  for (; Submission::closed.exchange(true); backoff.wait()) {
    if (monotonic_now() > deadline) return;
  }
  closed_ = holds_gate = true;
  if (Submission::closer_fences.load() && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  const auto used = static_cast<unsigned>(std::min<std::uint64_t>(slots_taken.load(), Submission::kSlots));
  for (unsigned slot = 0; slot < used; ++slot) {
    for (; Submission::slots.at(slot).calls.load() != 0; backoff.wait()) {
      if (monotonic_now() > deadline) return;
    }
  }
  drained_ = true;
}

ClosedGate::~ClosedGate() {
  if (!closed_) return;
  holds_gate = false;
  Submission::closed = false;
}

}  // namespace cupool
