// A copy's use of its context, which breaks no capture and is not cancelled.
//
// Signals stay open, as they do in the driver's copy: a garbage collector that stops threads by signal would
// otherwise wait for this one, while it waits in the driver for one that has stopped. So a handler may
// interrupt a use and never return to it. If it jumps away, exits or ends the context, the use is abandoned
// first.
#pragma once

#include <pthread.h>

#include <functional>
#include <optional>

#include "shim/base/no_cancellation.h"
#include "shim/interpose/scopes.h"
#include "shim/sync/context.h"

namespace cupool {

class CopyUse {
 public:
  // `let_go` gives up whatever else the copy holds. It is called only if the use is abandoned.
  CopyUse(Context& context, bool wait_out_closing, std::function<void()> let_go = {});
  ~CopyUse();
  CopyUse(const CopyUse&) = delete;
  CopyUse& operator=(const CopyUse&) = delete;

  // False also once it has been abandoned.
  explicit operator bool() const { return use_ && *use_; }

  // Call before waiting for the uses of a context, or for copies. It does nothing outside a signal handler.
  static void abandon_interrupted();
  static bool under_way_on_this_thread();

 private:
  void abandon();

  std::function<void()> let_go_;
  std::optional<NoCancellation> uncancelled_{std::in_place};
  std::optional<RelaxedCapture> relaxed_{std::in_place};
  std::optional<Context::Use> use_;
  _pthread_cleanup_buffer on_jump_{};
};

}  // namespace cupool
