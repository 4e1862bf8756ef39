#pragma once

#include "shim/base/no_cancellation.h"
#include "shim/base/signals_held.h"
#include "shim/interpose/scopes.h"
#include "shim/sync/context.h"

namespace cupool {

// A copy's use of its context, which breaks no capture and runs to its end. A signal handler that exits,
// resets the device or jumps away would otherwise wait for the use that it has interrupted.
class UninterruptedUse {
 public:
  UninterruptedUse(Context& context, bool wait_out_closing) : use_(context, wait_out_closing) {}
  explicit operator bool() const { return static_cast<bool>(use_); }

 private:
  SignalsHeld held_{all_signals_but_faults()};
  NoCancellation uncancelled_;
  RelaxedCapture relaxed_;
  Context::Use use_;
};

}  // namespace cupool
