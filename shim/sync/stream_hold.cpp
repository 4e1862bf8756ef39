#include "shim/sync/stream_hold.h"

#include <algorithm>
#include <array>

#include "pool/base/spin_lock.h"
#include "pool/base/wait.h"
#include "shim/sync/capture_search.h"
#include "shim/sync/contexts.h"
#include "shim/sync/submission_gate.h"

namespace cupool {

// A reader may see parts of two holds. It has announced its call by then, so the newer holder waits for it.
struct StreamHold::Entry {
  // Four copies at once on each of eight NUMA nodes.
  static constexpr std::size_t kMost = 32;
  static std::array<Entry, kMost> all;

  std::atomic<CUstream> stream = nullptr;  // Null while the entry is free.
  std::atomic<CUcontext> context = nullptr;
  std::atomic<std::uint64_t> serial = 0;
};

constinit std::array<StreamHold::Entry, StreamHold::Entry::kMost> StreamHold::Entry::all{};

namespace {

using namespace std::chrono_literals;

constinit SpinLock taking;
constinit std::atomic<std::uint64_t> holds_so_far = 0;
constinit std::atomic<unsigned> threads_held_up = 0;
// Its signal handlers cannot wait for it.
constinit thread_local bool holds_a_stream = false;

// The two come from different threads, so their per-thread streams differ.
bool are_ordered(Destination one, Destination other) {
  if (one.context != nullptr && other.context != nullptr && one.context != other.context) return false;
  if (one.stream == nullptr || other.stream == nullptr) return true;
  if (one.stream == other.stream) return one.stream != CU_STREAM_PER_THREAD;
  if (one.stream == CU_STREAM_LEGACY) return !is_non_blocking(other.stream);
  return other.stream == CU_STREAM_LEGACY && !is_non_blocking(one.stream);
}

}  // namespace

Destination destination_of(CUstream stream) {
  CUcontext context = nullptr;
  if (stream != nullptr && several_contexts()) driver::cuStreamGetCtx(stream, &context);
  return {stream, context};
}

bool StreamHold::blocks(Destination destination) { return blocks(destination, UINT64_MAX); }

bool StreamHold::blocks(Destination destination, std::uint64_t latest_serial) {
  return any() && !holds_a_stream && std::ranges::any_of(Entry::all, [&](const Entry& entry) {
           CUstream stream = entry.stream;
           return stream != nullptr && entry.serial <= latest_serial &&
                  are_ordered({stream, entry.context}, destination);
         });
}

void StreamHold::wait_out(Destination destination) {
  ++threads_held_up;
  wait_until(kNoDeadline, [&] { return !blocks(destination); });
  --threads_held_up;
}

void StreamHold::wait_for_present_holds(Destination destination) {
  const std::uint64_t latest = holds_so_far;
  wait_until(kNoDeadline, [&] { return !blocks(destination, latest); });
}

bool StreamHold::take(Destination held) {
  // A sleeping thread notices the end of a hold within this time. A series of copies would otherwise starve
  // it.
  constexpr auto kLongestWakeUp = 200us;
  // A launch returns within this time. A call that does not is waiting for the GPU.
  constexpr auto kLongestLaunch = 50us;
  if (threads_held_up != 0 && !any())
    wait_until(deadline_in(kLongestWakeUp), [] { return threads_held_up == 0; });
  while (entry_ == nullptr) {
    if (blocks(held)) wait_out(held);
    const Locked locked(taking);
    if (blocks(held)) continue;
    const auto free =
        std::ranges::find_if(Entry::all, [](const Entry& entry) { return entry.stream == nullptr; });
    if (free == Entry::all.end()) return false;
    holds_a_stream = true;
    entry_ = free;
    entry_->serial = ++holds_so_far;
    entry_->context = held.context;
    entry_->stream = held.stream;
    ++count;
  }
  return Submission::await_others([&](Destination other) { return are_ordered(held, other); },
                                  deadline_in(kLongestLaunch));
}

StreamHold::~StreamHold() {
  if (entry_ == nullptr) return;
  entry_->stream = nullptr;
  --count;
  holds_a_stream = false;
}

}  // namespace cupool
