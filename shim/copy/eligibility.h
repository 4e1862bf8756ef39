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
  Bytes offset = 0;  // From the pointer that the call gives to the first byte.
  // For a box that is known to lie within an array. See Copy.
  CUarray array = nullptr;
  Bytes element_bytes = 1;

  // The driver wants all of this in the one allocation that the pointer names.
  [[nodiscard]] Range reach(Extent extent) const {
    return {side.base - offset, offset + side.span(extent).size};
  }
};

struct PageableCall {
  Direction direction;
  End host;
  End device;
  Extent extent;
};

struct ArrayShape {
  Bytes element_bytes = 0;
  Extent extent;
};
// Nothing for an array that is not a plain box of elements, such as a sparse or a compressed one.
std::optional<ArrayShape> shape_of(CUarray array);
// The end of a box that starts `x` bytes into a row. Its `array` is null unless the box is whole elements
// that lie within the array.
End end_in_array(CUarray array, Bytes x, Bytes y, Bytes z, Extent extent);

bool starts_in_pageable_memory(const End& end);
// Goes by where each end starts, which is cheap and good enough to count by.
std::optional<PageableCall> pageable_call(const End& to, const End& from, Extent extent);

// `stream` is never null. Nothing for any copy that must stay with the driver.
std::optional<Copy> plain_copy(Context& context, const PageableCall& call, CUstream stream);

// The driver knows only the segment, and would let such a copy reach the next block.
bool overruns_pooled_block(const End& to, const End& from, Extent extent, CUstream stream);

// The program's registered ranges. The driver can be asked about an address, but not about a range.
void note_registered(Address base) noexcept;
void note_unregistered(Address base);

}  // namespace cupool
