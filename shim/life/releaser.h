// The thread that gives back idle memory. It is apart from the reporter because driver calls can block.
#pragma once

#include "config/settings.h"

namespace cupool {

void start_releaser();
// Call before the driver shuts down.
void stop_releaser();

struct TrimResult {
  Bytes released = 0;
  Bytes still_cached = 0;
};
// Empties the caches as soon as the GPU is idle, and waits a few seconds for that.
TrimResult trim_on_request();

}  // namespace cupool
