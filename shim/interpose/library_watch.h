// How cupool learns that the driver is being loaded, before any code can have its functions.
//
// The compiler's start files make every library, the driver too, refer to __gmon_start__, which gprof may
// define. cupool defines that name as an indirect function. The loader therefore calls cupool when it has
// mapped the libraries of a dlopen, and has run none of their constructors.
#pragma once

namespace cupool {

// If cupool is preloaded twice, only the first copy does anything.
bool another_copy_comes_first();
// Whether a library replaces both dlsym and the driver's allocation, as GPU-sharing limiters do. It sees the
// program's calls, so its quota does not count what cupool keeps.
bool limiter_is_loaded();

}  // namespace cupool
