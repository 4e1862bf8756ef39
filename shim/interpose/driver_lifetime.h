// A program may close the driver, but cupool's threads and its exit handler go on calling it. Newer drivers
// keep themselves loaded from cuInit on, and cupool does the same for the older ones.
#pragma once

namespace cupool {

// For a driver that came by dlopen.
void note_closable_driver(const char* path);
// Call only in a cuInit that has succeeded. The driver calls dlopen there itself, so one more call cannot
// cause a deadlock with the loader or lose a message of dlerror.
void keep_driver_loaded();

}  // namespace cupool
