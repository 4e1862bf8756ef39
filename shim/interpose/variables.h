// Some libraries load the driver on demand into global variables named like its functions. The loader binds
// those names to cupool's exports, and the library's first assignment would write to code.
//
// So each library's references are pointed at the variables again as it starts, before its constructors.
#pragma once

namespace cupool {

// For libraries whose start cupool has not seen. If the one at `caller` has such references, mends them in
// all.
void rebind_variables(const void* caller) noexcept;

}  // namespace cupool
