#pragma once

#include "config/settings.h"

namespace cupool {

// Maps page-aligned private memory on a NUMA node and faults it in on several threads. Gives null where
// that would be unsafe or no faster than the driver.
void* map_huge_pages(Bytes size, unsigned numa_node) noexcept;

}  // namespace cupool
