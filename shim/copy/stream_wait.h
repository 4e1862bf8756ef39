// Waiting for the work that a copy must follow, before staging takes anything that others could use or that a
// reset could take away. False means that the driver has to make the copy.
#pragma once

#include "shim/copy/copy.h"
#include "shim/sync/context.h"

namespace cupool {

struct CopyOrder {
  CUstream stream = nullptr;  // Never null.
  bool blocking = false;      // The call is not one of the Async forms.
  bool is_batch = false;      // The driver finishes a batch's pageable copies after the call has returned.
  // An upload that the driver takes into a buffer of its own. It returns without waiting for the GPU, so
  // staging must not wait for it either.
  bool is_buffered = false;
};

// Waits as the program's own call would. For a download, it also prints what kernels have printed if that
// would.
bool wait_for_earlier_work(Context& context, const Copy& copy, CopyOrder order);

// True if that wait is needless, since this thread's last one was for the same and no work has been queued
// since. That is so in a series of copies, where the wait would take a third of a small one's time.
bool has_just_waited(const Context& context, const Copy& copy, CopyOrder order);

// Whether the stream, and those that it follows, finish their work in that time. An idle stream passes an
// event within the default.
bool is_idle(CUstream stream, std::chrono::nanoseconds patience = std::chrono::microseconds(30));
// The same by downloading a byte, or an array's element, which needs nothing of the context but queues behind
// other downloads.
bool fetch_a_byte(const Copy& copy, CopyOrder order);

}  // namespace cupool
