// Threads of cupool's own. They block every signal, so none meant for the program lands on them, and are
// scheduled as the process was at its start, not as the thread that happens to start them.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace cupool {

namespace detail {
std::optional<pthread_t> start_thread(void* (*run)(void*), void* argument, const cpu_set_t* cores);
// Niceness is set by the kernel's id of a thread, which only the thread itself can ask for.
void take_niceness_at_load();
}  // namespace detail

// Runs a member function of `owner`.
template <auto kRun, typename Owner>
std::optional<pthread_t> start_quiet_thread(Owner& owner, const cpu_set_t* cores = nullptr) {
  const auto run = [](void* argument) -> void* {
    detail::take_niceness_at_load();
    (static_cast<Owner*>(argument)->*kRun)();
    return nullptr;
  };
  return detail::start_thread(run, &owner, cores);
}

// Runs a step whenever it is woken or the wait that the last step asked for is over. Never destroyed.
class Worker {
 public:
  using Step = std::chrono::milliseconds (*)();

  constexpr Worker(const char* name, Step step) : name_(name), step_(step) {}
  bool start();
  // Async-signal-safe.
  void wake();
  // No step begins after this. Waits a bounded time for one that is under way.
  void stop(void (*interrupt_step)() = nullptr);

 private:
  void run();

  const char* name_;
  Step step_;
  // A futex, since before glibc 2.30 a semaphore can wait only by a clock that may be set back.
  std::atomic<std::uint32_t> woken_ = 0;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> stepping_ = false;
};

}  // namespace cupool
