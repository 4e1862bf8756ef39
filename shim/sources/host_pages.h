#pragma once

#include "config/settings.h"
#include "pool/base/address.h"

namespace cupool {

// Maps page-aligned memory for the driver to register, and faults it in on several threads. Gives null where
// that would be unsafe or no faster than the driver's own.
void* map_host_pages(Bytes size, PinnedBacking backing, unsigned numa_node) noexcept;

// False for a range that is small, or seems to be in memory already.
bool is_worth_faulting_in(Range range);
// Faults the program's own pages in on several threads, ahead of their registration. It changes no byte, and
// does nothing where a write could fail.
void fault_in(Range range, unsigned numa_node) noexcept;

}  // namespace cupool
