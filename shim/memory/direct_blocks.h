// Zeros in the small blocks that cupool leaves to the driver.
//
// Small means under 2 MiB here. The driver packs those into pages and does not clear them in between. With
// some blocks in the pool and some in the driver, it would place them otherwise than bare, and give old bytes
// where the program got zeros.
#pragma once

#include "shim/memory/cuda_pool.h"

namespace cupool {

// Call when cupool keeps a small device allocation for itself, which keeps the driver's page in use.
void note_driver_bytes_kept();

// Call for each direct block that the pool has on record, before the program gets it. False if it is device
// memory that could not be cleared in time. It is then off the record, and the caller allocates another.
// With `is_last_resort`, no new page was to be had instead, so it waits much longer for the clear.
[[gnu::noinline]] bool note_direct_block(CudaPool& pool, Range block, bool is_last_resort);
// Call when memory outside the segments has been exported.
void note_direct_export(Address pointer);
// Call before the driver frees a direct block. An error is the free's.
[[gnu::noinline]] CUresult prepare_direct_free(CudaPool& pool, Range block, bool on_stream);
// Call once the driver has accepted that free.
[[gnu::noinline]] void finish_direct_free(Address address);

}  // namespace cupool
