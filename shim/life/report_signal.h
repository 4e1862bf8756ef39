// The report signal. Its handler only notes the request and wakes the reporter thread.
#pragma once

#include "shim/base/worker.h"

namespace cupool {

// A signal that the user names must not kill the process before its first allocation.
void take_named_signal_at_load();
// Takes the default signal if no one else has it, and starts passing requests to `reporter`.
void listen_for_signal(Worker& reporter);
// The signal that reaches cupool's handler now, or 0.
int listening_signal();

// Each gives 0 when none is left.
unsigned take_report_requests();
int take_control_token();

}  // namespace cupool
