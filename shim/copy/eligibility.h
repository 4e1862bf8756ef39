// Which copies are plain ones between pageable memory and the current device, that the driver would accept.
#pragma once

#include <optional>

#include "shim/copy/copy.h"
#include "shim/sync/context.h"

namespace cupool {

// What a call says of one of its ends.
struct End {
  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;
  Side side;
};

// `stream` is never null. Nothing for any copy that must stay with the driver.
std::optional<Copy> pageable_copy(Context& context, const End& to, const End& from, Extent extent,
                                  CUstream stream);

// The driver knows only the segment, and would let such a copy reach the next block.
bool overruns_pooled_block(const End& to, const End& from, Extent extent, CUstream stream);

// The program's registered ranges. The driver can be asked about an address, but not about a range.
void note_registered(Address base) noexcept;
void note_unregistered(Address base);

// Cheaper than pageable_copy(), and good enough to count by.
bool joins_pageable_memory_and_device(const End& to, const End& from);

}  // namespace cupool
