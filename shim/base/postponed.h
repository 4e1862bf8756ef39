// Calls that a thread could not make while it held one of cupool's locks. It makes them once it holds none.
#pragma once

#include <atomic>
#include <functional>

#include "pool/base/held_locks.h"

namespace cupool {

namespace detail {
struct PostponedCall;
// Atomic, since a signal handler may add to it at any moment.
inline constinit thread_local std::atomic<PostponedCall*> latest_postponed = nullptr;
[[gnu::cold, gnu::noinline]] void make_postponed_calls();
}  // namespace detail

void postpone(std::function<void()> call);
// Makes the call at once, unless the thread holds a lock.
inline void make_outside_locks(std::function<void()> call) {
  HeldLocks::any_on_this_thread() ? postpone(std::move(call)) : call();
}

// Has another thread make the calling thread's at once, for a handler that cannot go on without them. False
// if they do not finish, as when they need a lock that this thread holds.
bool hurry_postponed_calls();

// Makes the calling thread's, in their order. Call where the thread holds no lock.
inline void make_postponed_calls() {
  if (detail::latest_postponed.load(std::memory_order_relaxed) != nullptr) detail::make_postponed_calls();
}

}  // namespace cupool
