// What cupool's own calls on a context need: it is current and stays alive, no capture is broken, the thread
// is not cancelled, and the program's errno survives.
#pragma once

#include <cerrno>
#include <optional>

#include "shim/base/no_cancellation.h"
#include "shim/interpose/scopes.h"
#include "shim/sync/context.h"

namespace cupool {

class OwnWork {
 public:
  explicit OwnWork(Context& context, bool wait_out_closing = true) : use_(context, wait_out_closing) {
    if (nesting++ == 0 && use_) current_.emplace(context.handle());
  }
  ~OwnWork() {
    --nesting;
    errno = errno_before_;
  }
  OwnWork(const OwnWork&) = delete;
  OwnWork& operator=(const OwnWork&) = delete;

  explicit operator bool() const { return current_ && *current_; }

  // True in a signal handler, or the exit that it calls, if the interrupted work may hold a lock.
  static bool under_way_on_this_thread() { return nesting != 0; }

 private:
  static inline constinit thread_local unsigned nesting = 0;

  int errno_before_ = errno;
  NoCancellation uncancelled_;
  Context::Use use_;
  RelaxedCapture relaxed_;
  std::optional<CurrentContext> current_;
};

}  // namespace cupool
