// Look-ups of the loader's own functions. Language runtimes get dlsym that way, and libc's would lead them to
// the driver's own free. So they get cupool's instead.
#pragma once

#include "shim/interpose/loader.h"

namespace cupool {

// The function that answers a call of dlsym for a name that is not the driver's.
Dlsym route_other_name(void* handle, const char* name, const void* caller);

}  // namespace cupool
