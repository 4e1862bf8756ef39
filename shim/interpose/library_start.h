// The compiler's start files have each library call __gmon_start__, which gprof may define, just before its
// constructors. cupool exports that name, and so learns of a library before any of its code runs.
#pragma once

#include <link.h>

namespace cupool {

// Call before the first constructor if possible, and at the latest before the first dlopen. Later calls do
// nothing.
void note_start_of_process();
// Such libraries are never unloaded, and come first in the loader's list and in the global scope.
bool was_loaded_at_the_start(const link_map& library);

}  // namespace cupool
