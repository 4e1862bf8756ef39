#include "shim/base/worker.h"

#include <csignal>
#include <exception>

#include "pool/clock.h"
#include "pool/spin_lock.h"
#include "shim/base/log.h"

namespace cupool {

std::optional<pthread_t> start_quiet_thread(void* (*run)(void*), void* argument) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error == 0 ? std::optional(thread) : std::nullopt;
}

bool Worker::start() {
  sem_init(&wakeups_, 0, 0);
  started_ = true;
  const auto thread = start_quiet_thread(
      [](void* worker) -> void* {
        static_cast<Worker*>(worker)->run();
        return nullptr;
      },
      this);
  if (thread) pthread_detach(*thread);
  if (!thread) log(LogLevel::warn, std::string("cannot start the thread ") + name_);
  return thread.has_value();
}

void Worker::wake() {
  if (started_) sem_post(&wakeups_);
}

void Worker::stop() {
  stopped_ = true;
  wake();
  for (int waited_ms = 0; stepping_ && waited_ms < 5000; ++waited_ms) nap(std::chrono::milliseconds(1));
}

void Worker::run() {
  constexpr Nanoseconds kSecond = 1'000'000'000;
  pthread_setname_np(pthread_self(), name_);
  for (stepping_ = true; !stopped_; stepping_ = true) {
    std::chrono::milliseconds pause(100);
    try {
      pause = step_();
    } catch (const std::exception& error) {
      log(LogLevel::debug, error.what());
    }
    stepping_ = false;
    const Nanoseconds until = monotonic_now() + in_nanoseconds(pause);
    const timespec deadline{static_cast<time_t>(until / kSecond), static_cast<long>(until % kSecond)};
    sem_clockwait(&wakeups_, CLOCK_MONOTONIC, &deadline);
    while (sem_trywait(&wakeups_) == 0) {
    }
  }
  stepping_ = false;
}

}  // namespace cupool
