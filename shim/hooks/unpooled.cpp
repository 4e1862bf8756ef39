// Arrays and virtual-memory allocations, which are only counted for the report.
#include <algorithm>
#include <bit>

#include "shim/hooks/define_hook.h"
#include "shim/interpose/array_formats.h"
#include "shim/serve/admission.h"
#include "shim/serve/retry.h"
#include "shim/sync/stream_hold.h"

namespace cupool {
namespace {

Bytes bytes_of(const CUDA_ARRAY3D_DESCRIPTOR& shape, unsigned levels = 1) {
  // Their memory is mapped later, and counted at cuMemCreate.
  if ((shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING)) != 0) return 0;
  // Layers and a cube's faces do not halve from one level to the next.
  const bool layered = (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
  const Bytes depth = layered ? 1 : shape.Depth;
  const auto most_levels = static_cast<unsigned>(std::bit_width(shape.Width | shape.Height | depth));
  Bytes elements = 0;
  for (unsigned level = 0; level < std::min(std::max(levels, 1U), most_levels); ++level) {
    const auto halved = [&](Bytes length) { return std::max<Bytes>(length >> level, 1); };
    elements += halved(shape.Width) * halved(shape.Height) * halved(depth);
  }
  return elements * (layered ? shape.Depth : 1) * shape.NumChannels * channel_bytes(shape.Format);
}

Bytes bytes_of(const CUDA_ARRAY_DESCRIPTOR& shape) {
  return bytes_of(CUDA_ARRAY3D_DESCRIPTOR{.Width = shape.Width,
                                          .Height = shape.Height,
                                          .Format = shape.Format,
                                          .NumChannels = shape.NumChannels});
}

template <typename Function, typename Array, typename Shape, typename... Levels>
CUresult array_create(Function next, Array* array, const Shape* shape, Levels... levels) {
  return obtain_unpooled(Way::arrays, shape != nullptr ? bytes_of(*shape, levels...) : 0,
                         [&] { return retry(next, array, shape, levels...); });
}

template <typename Function, typename Array>
CUresult array_destroy(Function next, Array array) {
  if (StreamHold::any()) StreamHold::wait_for_present_holds({});
  return counted(Way::arrays, 0, [&] { return next(array); });
}

template <typename Function, typename... Rest>
CUresult mem_create(Function next, CUmemGenericAllocationHandle* handle, std::size_t bytes, Rest... rest) {
  return obtain_unpooled(Way::mem_create, bytes, [&] { return retry(next, handle, bytes, rest...); });
}

template <typename... Args>
CUresult mem_map(Args... args) {
  return obtain_unpooled(Way::mem_create, 0, [&] { return retry(args...); });
}

template <typename Function, typename... Args>
CUresult mem_unmap(Function next, Args... args) {
  return counted(Way::mem_create, 0, [&] { return next(args...); });
}

}  // namespace

CUPOOL_UNPOOLED_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
