// Every way to free a block. Each starts with open_free() and ends in the same clean-up.
#pragma once

#include <functional>

#include "shim/serve/admission.h"

namespace cupool {

// Makes the program's own call of the driver, with this address in place of the program's.
using DriverFree = std::function<CUresult(Address)>;

// `kind` tells only the call for pinned memory from the one for the rest.
CUresult free_block(Address address, MemoryKind kind, const DriverFree& by_driver);
CUresult free_block_on_stream(Address address, CUstream stream, const DriverFree& by_driver);

// Call after the program's synchronization, which may have ended what kept freed memory in use.
void note_synchronization();

}  // namespace cupool
