// Calls that a thread could not make while it held one of cupool's locks. It makes them once it holds none.
#pragma once

#include <atomic>
#include <functional>

namespace cupool {

namespace detail {
struct PostponedCall;
// Atomic, since a signal handler may add to it at any moment.
inline constinit thread_local std::atomic<PostponedCall*> latest_postponed = nullptr;
[[gnu::cold, gnu::noinline]] void make_postponed_calls();
}  // namespace detail

void postpone(std::function<void()> call);

// Makes the calling thread's, in their order. Call where the thread holds no lock.
inline void make_postponed_calls() {
  if (detail::latest_postponed.load(std::memory_order_relaxed) != nullptr) detail::make_postponed_calls();
}

}  // namespace cupool
