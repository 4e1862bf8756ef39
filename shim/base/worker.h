// Threads of cupool's own. They block every signal, so none meant for the program lands on them.
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <optional>

namespace cupool {

std::optional<pthread_t> start_quiet_thread(void* (*run)(void*), void* argument);

// Runs a step whenever it is woken or the wait that the last step asked for is over. Never destroyed.
class Worker {
 public:
  using Step = std::chrono::milliseconds (*)();

  constexpr Worker(const char* name, Step step) : name_(name), step_(step) {}
  bool start();
  // Async-signal-safe.
  void wake();
  // No step begins after this. Waits a bounded time for one that is under way.
  void stop();

 private:
  void run();

  const char* name_;
  Step step_;
  sem_t wakeups_{};
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> stepping_ = false;
};

}  // namespace cupool
