// Copies that may have pageable memory at one end. Arguments that are at all unusual go to the driver.
#include "shim/base/pages.h"
#include "shim/hooks/box_end.h"
#include "shim/hooks/define_hook.h"
#include "shim/hooks/submit.h"
#include "shim/memory/bounds.h"
#include "shim/serve/admission.h"
#include "shim/serve/copy.h"

namespace cupool {
namespace {

// The stream is the last argument of the Async forms, and the others have none.
template <typename Function>
CopyOrder order_of(Function next) {
  return {next.explicit_stream(nullptr), true};
}
template <typename Function>
CopyOrder order_of(Function next, CUstream stream) {
  return {next.explicit_stream(stream), false};
}

[[gnu::noinline]] CUresult examine_and_copy(const End& to, const End& from, Extent extent, CopyOrder order,
                                            const std::function<CUresult()>& by_driver, Reason obstacle) {
  const std::optional<PageableCall> call = pageable_call(to, from, extent);
  return call ? serve_copy({{&*call, 1}, order, by_driver, {}, obstacle}) : by_driver();
}

// For a copy that only the driver can make.
template <typename Forward>
CUresult count_only(const End& to, const End& from, Bytes bytes, Forward forward) {
  if (bytes < kSmallestExamined) return counted(Way::small_copies, bytes, forward);
  return examine_and_copy(to, from, {bytes}, {}, std::cref(forward), Reason::unusual_layout);
}

template <typename Function, typename Forward, typename... Stream>
CUresult copy(Function next, const End& to, const End& from, Extent extent, Forward forward,
              Stream... stream) {
  if (extent.bytes() > kBeyondAnyCopy) return forward();
  const CopyOrder order = order_of(next, stream...);
  if (overruns_pooled_block(to, from, extent, order.stream)) return CUDA_ERROR_INVALID_VALUE;
  if (extent.bytes() < kSmallestExamined) return counted(Way::small_copies, extent.bytes(), forward);
  return examine_and_copy(to, from, extent, order, std::cref(forward), Reason::none);
}

End host_end(const void* pointer) { return {CU_MEMORYTYPE_HOST, {as_address(pointer)}}; }
End device_end(CUdeviceptr pointer) { return {CU_MEMORYTYPE_DEVICE, {pointer}}; }
End unified_end(CUdeviceptr pointer) { return {CU_MEMORYTYPE_UNIFIED, {pointer}}; }

template <typename Function, typename... Stream>
CUresult copy_to_device(Function next, CUdeviceptr to, const void* from, std::size_t bytes,
                        Stream... stream) {
  const auto forward = [&] { return submit(next, to, from, bytes, stream...); };
  return copy(next, device_end(to), host_end(from), {bytes}, forward, stream...);
}

template <typename Function, typename... Stream>
CUresult copy_to_host(Function next, void* to, CUdeviceptr from, std::size_t bytes, Stream... stream) {
  const auto forward = [&] { return submit(next, to, from, bytes, stream...); };
  return copy(next, host_end(to), device_end(from), {bytes}, forward, stream...);
}

template <typename Function, typename... Stream>
CUresult copy_on_device(Function next, CUdeviceptr to, CUdeviceptr from, std::size_t bytes,
                        Stream... stream) {
  const auto forward = [&] { return submit(next, to, from, bytes, stream...); };
  return copy(next, device_end(to), device_end(from), {bytes}, forward, stream...);
}

template <typename Function, typename... Stream>
CUresult copy_unified(Function next, CUdeviceptr to, CUdeviceptr from, std::size_t bytes, Stream... stream) {
  const auto forward = [&] { return submit(next, to, from, bytes, stream...); };
  return copy(next, unified_end(to), unified_end(from), {bytes}, forward, stream...);
}

template <typename Function, typename... Stream>
CUresult copy_to_array(Function next, CUarray to, std::size_t offset, const void* from, std::size_t bytes,
                       Stream... stream) {
  const auto forward = [&] { return submit(next, to, offset, from, bytes, stream...); };
  if (leaves_its_block({as_address(from), bytes})) return CUDA_ERROR_INVALID_VALUE;
  return count_only(array_end(), host_end(from), bytes, forward);
}

template <typename Function, typename... Stream>
CUresult copy_from_array(Function next, void* to, CUarray from, std::size_t offset, std::size_t bytes,
                         Stream... stream) {
  const auto forward = [&] { return submit(next, to, from, offset, bytes, stream...); };
  if (leaves_its_block({as_address(to), bytes})) return CUDA_ERROR_INVALID_VALUE;
  return count_only(host_end(to), array_end(), bytes, forward);
}

template <typename Function, typename Forward, typename... Stream>
CUresult copy_box(Function next, const BoxEnd& to, const BoxEnd& from, Extent extent, Forward forward,
                  Stream... stream) {
  const std::optional<End> to_end = to.for_extent(extent);
  const std::optional<End> from_end = from.for_extent(extent);
  if (to_end && from_end) return copy(next, *to_end, *from_end, extent, forward, stream...);
  if (overruns_pooled_block(to_end.value_or(array_end()), from_end.value_or(array_end()), extent,
                            order_of(next, stream...).stream))
    return CUDA_ERROR_INVALID_VALUE;
  return count_only(to.origin(), from.origin(), extent.bytes(), forward);
}

template <typename Function, typename... Stream>
CUresult copy_2d(Function next, const CUDA_MEMCPY2D* box, Stream... stream) {
  const auto forward = [&] { return submit(next, box, stream...); };
  if (box == nullptr) return forward();
  const BoxEnd to{box->dstMemoryType,
                  box->dstHost,
                  box->dstDevice,
                  box->dstArray,
                  box->dstXInBytes,
                  box->dstY,
                  0,
                  box->dstPitch,
                  box->dstY + box->Height};
  const BoxEnd from{box->srcMemoryType,
                    box->srcHost,
                    box->srcDevice,
                    box->srcArray,
                    box->srcXInBytes,
                    box->srcY,
                    0,
                    box->srcPitch,
                    box->srcY + box->Height};
  return copy_box(next, to, from, {box->WidthInBytes, box->Height}, forward, stream...);
}

template <typename Function, typename... Stream>
CUresult copy_3d(Function next, const CUDA_MEMCPY3D* box, Stream... stream) {
  const auto forward = [&] { return submit(next, box, stream...); };
  if (box == nullptr) return forward();
  // The runtime makes its 2D copies as 3D ones of one slice, whose height it leaves out.
  const auto rows = [&](Bytes given, Bytes y, Bytes z) {
    return given == 0 && box->Depth == 1 && z == 0 ? y + box->Height : given;
  };
  const BoxEnd to{box->dstMemoryType, box->dstHost,     box->dstDevice,
                  box->dstArray,      box->dstXInBytes, box->dstY,
                  box->dstZ,          box->dstPitch,    rows(box->dstHeight, box->dstY, box->dstZ)};
  const BoxEnd from{box->srcMemoryType, box->srcHost,     box->srcDevice,
                    box->srcArray,      box->srcXInBytes, box->srcY,
                    box->srcZ,          box->srcPitch,    rows(box->srcHeight, box->srcY, box->srcZ)};
  const Extent extent{box->WidthInBytes, box->Height, box->Depth};
  if (box->srcLOD != 0 || box->dstLOD != 0 || box->reserved0 != nullptr || box->reserved1 != nullptr)
    return count_only(to.origin(), from.origin(), extent.bytes(), forward);
  return copy_box(next, to, from, extent, forward, stream...);
}

}  // namespace

CUPOOL_COPY_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
