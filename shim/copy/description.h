// A copy as the driver's 3D calls take it.
#pragma once

#include "shim/base/pages.h"
#include "shim/copy/copy.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

// The host's side is not the copy's own, but a buffer at `packed` in which the rows lie end to end.
inline CUDA_MEMCPY3D describe(const Copy& copy, Address packed) {
  struct Place {
    CUmemorytype type = CU_MEMORYTYPE_UNIFIED;
    Side side;
    CUarray array = nullptr;
    Bytes x = 0, y = 0, z = 0;
  };
  const Extent& extent = copy.extent;
  const auto& [base, pitch, rows] = copy.device;
  const Place host{CU_MEMORYTYPE_HOST, {packed, extent.width, extent.height}};
  const Place device =
      copy.array == nullptr
          ? Place{CU_MEMORYTYPE_UNIFIED, {base, pitch, std::max(rows, extent.height)}}
          : Place{
                CU_MEMORYTYPE_ARRAY, {}, static_cast<CUarray>(copy.array), base % pitch, base / pitch % rows,
                base / pitch / rows};
  const Place& from = copy.direction == Direction::to_host ? device : host;
  const Place& to = copy.direction == Direction::to_host ? host : device;
  return {.srcXInBytes = from.x,
          .srcY = from.y,
          .srcZ = from.z,
          .srcMemoryType = from.type,
          .srcHost = as_pointer(from.side.base),
          .srcDevice = from.side.base,
          .srcArray = from.array,
          .srcPitch = from.side.pitch,
          .srcHeight = from.side.rows,
          .dstXInBytes = to.x,
          .dstY = to.y,
          .dstZ = to.z,
          .dstMemoryType = to.type,
          .dstHost = as_pointer(to.side.base),
          .dstDevice = to.side.base,
          .dstArray = to.array,
          .dstPitch = to.side.pitch,
          .dstHeight = to.side.rows,
          .WidthInBytes = extent.width,
          .Height = extent.height,
          .Depth = extent.depth};
}

}  // namespace cupool
