// One end of a 2D or 3D copy, as the program's arguments give it.
#pragma once

#include <climits>

#include "shim/base/pages.h"
#include "shim/copy/staged_copy.h"

namespace cupool {

// An end that cupool neither checks nor stages.
inline End array_end() { return {CU_MEMORYTYPE_ARRAY, {}}; }

struct BoxEnd {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  CUarray array;
  Bytes x, y, z;
  Bytes pitch;
  Bytes rows;

  // Before the offsets.
  [[nodiscard]] End origin() const {
    return {type, {type == CU_MEMORYTYPE_HOST ? as_address(host) : device, pitch, rows}};
  }

  // Nothing unless the box lies within the pitch and the rows, and no product of these can overflow.
  [[nodiscard]] std::optional<End> for_extent(Extent extent) const {
    if (type == CU_MEMORYTYPE_ARRAY)
      return extent.bytes() >= kSmallestLargeCopy ? end_in_array(array, x, y, z, extent) : array_end();
    constexpr Bytes kMostRows = Bytes{1} << 31;
    const bool in_range =
        std::max({x, y, z, pitch, rows, extent.width, extent.height, extent.depth}) <= INT_MAX &&
        (z + extent.depth) * rows < kMostRows;
    if (!in_range || x + extent.width > pitch || y + extent.height > rows) return std::nullopt;
    End end = origin();
    end.offset = end.side.at(x, y, z) - end.side.base;
    end.side.base += end.offset;
    return end;
  }
};

}  // namespace cupool
