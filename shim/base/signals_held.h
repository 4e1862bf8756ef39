#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>
#include <mutex>

namespace cupool {

inline sigset_t all_signals_but_faults() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) sigdelset(&signals, fault);
  return signals;
}

// Blocks signals on this thread, and then gives it back the mask that the program had set.
class SignalsHeld {
 public:
  explicit SignalsHeld(const sigset_t& signals) { pthread_sigmask(SIG_BLOCK, &signals, &before_); }
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;

 private:
  sigset_t before_{};
};

// For a mutex that a signal handler needs when it forks, copies or exits.
class LockedWithoutSignals {
 public:
  explicit LockedWithoutSignals(std::mutex& mutex) : lock_(mutex) {}

 private:
  SignalsHeld held_{all_signals_but_faults()};
  std::scoped_lock<std::mutex> lock_;
};

}  // namespace cupool
