// Some libraries load the driver on demand into global variables named like its functions. The loader binds
// those names to cupool's exports, and the library's first assignment would write to code.
#pragma once

#include <link.h>

namespace cupool {

// Points the library's references at the variables that they mean. Call before its constructors.
void rebind_variables_of(const link_map& library);
// For libraries whose start cupool has not seen. If the one at `caller` has such references, mends them in
// all.
void rebind_variables(const void* caller) noexcept;

}  // namespace cupool
