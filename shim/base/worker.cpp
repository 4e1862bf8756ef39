#include "shim/base/worker.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <exception>

#include "pool/base/clock.h"
#include "pool/base/spin_lock.h"
#include "pool/base/wait.h"
#include "shim/base/log.h"
#include "shim/base/postponed.h"
#include "shim/base/process.h"
#include "shim/base/signals_held.h"

namespace cupool {

void detail::take_niceness_at_load() { setpriority(PRIO_PROCESS, 0, scheduling_at_load().nice); }

std::optional<pthread_t> detail::start_thread(void* (*run)(void*), void* argument, const cpu_set_t* cores) {
  sigset_t all;
  sigfillset(&all);
  pthread_t thread{};
  if (const SignalsHeld inherited(all); pthread_create(&thread, nullptr, run, argument) != 0)
    return std::nullopt;
  // From here, since the new thread may not get to run on the caller's core. A refusal does no harm.
  const Scheduling& wanted = scheduling_at_load();
  if (cores == nullptr) cores = &wanted.cores;
  // The scheduler leaves a thread on the core that it started on, so it is first moved off the caller's.
  cpu_set_t elsewhere = *cores;
  if (const int core = sched_getcpu(); core >= 0) CPU_CLR(static_cast<std::size_t>(core), &elsewhere);
  pthread_setaffinity_np(thread, sizeof(elsewhere), &elsewhere);
  pthread_setaffinity_np(thread, sizeof(*cores), cores);
  pthread_setschedparam(thread, wanted.policy, &wanted.parameters);
  return thread;
}

bool Worker::start() {
  started_ = true;
  const auto thread = start_quiet_thread<&Worker::run>(*this);
  if (thread) pthread_detach(*thread);
  if (!thread) log(LogLevel::warn, std::string("cannot start the thread ") + name_);
  return thread.has_value();
}

void Worker::wake() {
  if (started_ && woken_.exchange(1) == 0)
    syscall(SYS_futex, &woken_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

void Worker::stop(void (*interrupt_step)()) {
  stopped_ = true;
  wake();
  if (interrupt_step != nullptr) interrupt_step();
  wait_until(HeldLocks::deadline(std::chrono::seconds(5)), [this] { return !stepping_; });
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
    make_postponed_calls();
    stepping_ = false;
    const Nanoseconds wait = in_nanoseconds(pause);
    const timespec patience{static_cast<time_t>(wait / kSecond), static_cast<long>(wait % kSecond)};
    syscall(SYS_futex, &woken_, FUTEX_WAIT_PRIVATE, 0, &patience, nullptr, 0);
    woken_.exchange(0);  // Not a store: the next step must see what the waker wrote.
  }
  stepping_ = false;
}

}  // namespace cupool
