// Copies. Every form is a 3D copy, and one with pageable memory is made by the caller once its stream is
// empty.
#include <cstring>
#include <span>
#include <tuple>

#include "tests/sim/model.h"

using namespace sim;

namespace {

// An asynchronous copy of this much pageable memory to the device returns without waiting.
constexpr std::size_t kBufferBytes = std::size_t{2} << 20;

struct End {
  CUdeviceptr base;
  std::size_t pitch;
  std::size_t rows;
  bool named_host;
  CUdeviceptr pointer = base;  // Before the offsets.

  [[nodiscard]] CUdeviceptr row(std::size_t y, std::size_t z) const { return base + (z * rows + y) * pitch; }
};

struct Box {
  End to;
  End from;
  std::size_t width;
  std::size_t height = 1;
  std::size_t depth = 1;

  [[nodiscard]] std::size_t span_of(const End& end) const {
    return end.row(height - 1, depth - 1) + width - end.base;
  }
  void move() const {
    for (std::size_t row = 0; row < height * depth; ++row)
      std::memcpy(pointer_to(to.row(row % height, row / height)),
                  pointer_to(from.row(row % height, row / height)), width);
  }
};

// The copy engine has connections of its own, which only uploads that wait can use up.
void wait_for_the_copy_engine(const std::shared_ptr<Queue>& queue) {
  Points uploads = end_of(queue->context);
  for (Point& point : uploads) point.second = point.first->uploads_end;
  std::erase_if(uploads, [](const Point& point) { return reached({point}); });
  if (std::ssize(uploads) >= setting("CUDA_DEVICE_MAX_CONNECTIONS", 8))
    enqueue(queue, [first = uploads.front()] { return reached({first}); });
  static const std::chrono::microseconds delay(setting("SIM_UPLOAD_US", 0));
  if (delay.count() != 0) enqueue(queue, lasting(delay));
}

CUresult copy(const Box& box, CUstream stream, bool synchronous) {
  const auto is_known = [](const End& end) {
    return allocation_at(end.pointer) != world().allocations.end();
  };
  Call call("copy", kContext | kHealth);
  if (call.refusal() != CUDA_SUCCESS) return call.refusal();
  SIM_WORK_QUEUE(stream);
  const bool pageable = !is_known(box.to) || !is_known(box.from);
  for (const End& end : {box.to, box.from}) {
    const bool valid =
        is_known(end) ? is_allocated(end.pointer, end.base - end.pointer + box.span_of(end)) : end.named_host;
    if (!valid || end.pitch < box.width) return CUDA_ERROR_INVALID_VALUE;
  }
  if (queue->capture) {
    enqueue(queue, [box] {
      box.move();
      return true;
    });
    return CUDA_SUCCESS;
  }
  const bool from_host = !is_known(box.from) || allocation_at(box.from.pointer)->second.on_host();
  // A small upload of one row goes the way of kernels.
  const bool is_small = box.height == 1 && box.span_of(box.from) < 64 << 10;
  if (from_host && is_small && (synchronous || !pageable)) wait_for_a_connection(queue);
  const bool by_copy_engine = from_host && !is_small && !pageable;
  if (by_copy_engine) wait_for_the_copy_engine(queue);
  follow_blocking_streams(queue);
  if (!synchronous && !is_known(box.from) && box.span_of(box.from) <= kBufferBytes) {
    std::this_thread::sleep_for(std::chrono::microseconds(setting("SIM_BUFFERED_US", 0)));
    const auto* bytes = static_cast<const char*>(pointer_to(box.from.base));
    enqueue(queue, touching(queue->context, box.to.base, box.span_of(box.to),
                            [box, buffer = std::vector(bytes, bytes + box.span_of(box.from))] {
                              Box buffered = box;
                              buffered.from.base = reinterpret_cast<CUdeviceptr>(buffer.data());
                              buffered.move();
                            }));
    return CUDA_SUCCESS;
  }
  if (!pageable)
    enqueue(queue, touching(queue->context, box.from.base, box.span_of(box.from), [box] { box.move(); }));
  if (by_copy_engine) queue->uploads_end = queue->done + queue->work.size();
  if (pageable || synchronous) call.wait_until([&] { return queue->work.empty(); });
  if (!pageable || health_of(queue->context) != CUDA_SUCCESS) return health_of(queue->context);
  if (box.span_of(box.from) >= kBufferBytes) {
    ++world().calls["pageable copy"];
    std::this_thread::sleep_for(std::chrono::microseconds(setting("SIM_PAGEABLE_US", 0)));
  }
  box.move();
  return CUDA_SUCCESS;
}

Box flat(CUdeviceptr to, bool to_host, CUdeviceptr from, bool from_host, std::size_t size) {
  return {{to, size, 1, to_host}, {from, size, 1, from_host}, size};
}

CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

template <typename Copy>
Box box_of(const Copy& given) {
  const auto end = [](CUmemorytype type, const void* host, CUdeviceptr device, std::size_t x, std::size_t y,
                      std::size_t pitch) {
    const CUdeviceptr pointer = type == CU_MEMORYTYPE_HOST ? address(host) : device;
    return End{pointer + y * pitch + x, pitch, 0, type != CU_MEMORYTYPE_DEVICE, pointer};
  };
  Box box{
      end(given.dstMemoryType, given.dstHost, given.dstDevice, given.dstXInBytes, given.dstY, given.dstPitch),
      end(given.srcMemoryType, given.srcHost, given.srcDevice, given.srcXInBytes, given.srcY, given.srcPitch),
      given.WidthInBytes, given.Height};
  if constexpr (std::is_same_v<Copy, CUDA_MEMCPY3D>) {
    box.depth = given.Depth;
    box.to.rows = given.dstHeight;
    box.from.rows = given.srcHeight;
    box.to.base = box.to.row(0, given.dstZ);
    box.from.base = box.from.row(0, given.srcZ);
  }
  return box;
}

// An array of cuArray3DCreate is linear device memory.
struct Array {
  CUDA_ARRAY3D_DESCRIPTOR shape;
  CUdeviceptr base = 0;

  // Only floats and bytes are simulated.
  [[nodiscard]] std::size_t element_bytes() const {
    return std::size_t{shape.NumChannels} * (shape.Format == CU_AD_FORMAT_FLOAT ? 4 : 1);
  }
  [[nodiscard]] std::size_t pitch() const { return shape.Width * element_bytes(); }
  [[nodiscard]] std::size_t rows() const { return std::max<std::size_t>(shape.Height, 1); }
};

// The other arrays have small numbers as handles, and hold nothing.
const Array* array_of(CUarray handle) {
  return address(handle) > 1 << 20 ? reinterpret_cast<const Array*>(handle) : nullptr;
}

CUresult copy_3d(CUDA_MEMCPY3D given, CUstream stream, bool synchronous) {
  bool fits = true;
  const auto make_linear = [&](CUmemorytype& type, CUarray handle, CUdeviceptr& base, std::size_t& pitch,
                               std::size_t& rows, std::size_t x, std::size_t y) {
    const Array* array = type == CU_MEMORYTYPE_ARRAY ? array_of(handle) : nullptr;
    if (array == nullptr) return;
    std::tie(type, base, pitch, rows) =
        std::tuple(CU_MEMORYTYPE_DEVICE, array->base, array->pitch(), array->rows());
    fits = fits && x + given.WidthInBytes <= pitch && y + given.Height <= rows;
  };
  make_linear(given.dstMemoryType, given.dstArray, given.dstDevice, given.dstPitch, given.dstHeight,
              given.dstXInBytes, given.dstY);
  make_linear(given.srcMemoryType, given.srcArray, given.srcDevice, given.srcPitch, given.srcHeight,
              given.srcXInBytes, given.srcY);
  return fits ? copy(box_of(given), stream, synchronous) : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return copy(flat(to, true, from, true, size), nullptr, true);
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy(flat(to, true, from, true, size), stream, false);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, std::size_t size) {
  return copy(flat(to, false, address(from), true, size), nullptr, true);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, std::size_t size, CUstream stream) {
  return copy(flat(to, false, address(from), true, size), stream, false);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, std::size_t size) {
  return copy(flat(address(to), true, from, false, size), nullptr, true);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy(flat(address(to), true, from, false, size), stream, false);
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return copy(flat(to, false, from, false, size), nullptr, true);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return copy(flat(to, false, from, false, size), stream, false);
}
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from,
                           CUcontext /*from_context*/, std::size_t size, CUstream stream) {
  return cuMemcpyDtoDAsync(to, from, size, stream);
}
// NOLINTBEGIN(readability-non-const-parameter): the driver's signature.
CUresult cuMemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                            CUmemcpyAttributes* /*attributes*/, std::size_t* /*firsts*/,
                            std::size_t /*attribute_count*/, CUstream stream) {
  CUresult result = stream == nullptr || stream == CU_STREAM_LEGACY ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
  for (std::size_t at = 0; at < count && result == CUDA_SUCCESS; ++at)
    result = cuMemcpyAsync(to[at], from[at], sizes[at], stream);
  return result;
}
// NOLINTEND(readability-non-const-parameter)
// NOLINTNEXTLINE(readability-identifier-naming): the driver's name.
SIM_EXPORT CUresult cuMemcpy_ptds(CUdeviceptr to, CUdeviceptr from, std::size_t size) {
  return copy(flat(to, true, from, true, size), CU_STREAM_PER_THREAD, true);
}
CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D* given) { return cuMemcpy2D(given); }
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* given, CUstream stream) {
  if (setting("SIM_NO_2D_COPIES", 0) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  return copy(box_of(*given), stream, false);
}
CUresult cuMemcpy2D(const CUDA_MEMCPY2D* given) {
  if (given->srcMemoryType == CU_MEMORYTYPE_ARRAY || given->dstMemoryType == CU_MEMORYTYPE_ARRAY)
    return Call(__func__, kContext).refusal();
  return copy(box_of(*given), nullptr, true);
}
CUresult cuMemcpy3D(const CUDA_MEMCPY3D* given) { return copy_3d(*given, nullptr, true); }
CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D* given, CUstream stream) {
  return copy_3d(*given, stream, false);
}

CUresult cuMemcpy3DBatchAsync(std::size_t count, CUDA_MEMCPY3D_BATCH_OP* copies, unsigned long long /*flags*/,
                              CUstream stream) {
  for (const auto& [from, to, extent, order, flags] : std::span(copies, count)) {
    std::size_t element = 1;
    for (const CUmemcpy3DOperand& each : {from, to})
      element = each.type == CU_MEMCPY_OPERAND_TYPE_ARRAY ? array_of(each.op.array.array)->element_bytes()
                                                          : element;
    CUDA_MEMCPY3D box{.WidthInBytes = extent.width * element, .Height = extent.height, .Depth = extent.depth};
    const auto place = [&](const CUmemcpy3DOperand& each) {
      using Place = std::tuple<CUmemorytype, CUarray, CUdeviceptr, std::size_t, std::size_t, std::size_t,
                               std::size_t, std::size_t>;
      const auto& [array, at] = each.op.array;
      if (each.type == CU_MEMCPY_OPERAND_TYPE_ARRAY)
        return Place(CU_MEMORYTYPE_ARRAY, array, 0, 0, 0, at.x * element, at.y, at.z);
      const auto& [pointer, row, layer, hint] = each.op.ptr;
      return Place(CU_MEMORYTYPE_UNIFIED, nullptr, pointer, row != 0 ? row * element : box.WidthInBytes,
                   layer != 0 ? layer : box.Height, 0, 0, 0);
    };
    std::tie(box.srcMemoryType, box.srcArray, box.srcDevice, box.srcPitch, box.srcHeight, box.srcXInBytes,
             box.srcY, box.srcZ) = place(from);
    std::tie(box.dstMemoryType, box.dstArray, box.dstDevice, box.dstPitch, box.dstHeight, box.dstXInBytes,
             box.dstY, box.dstZ) = place(to);
    if (const CUresult result = copy_3d(box, stream, false); result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

CUresult cuArray3DCreate(CUarray* handle, const CUDA_ARRAY3D_DESCRIPTOR* shape) {
  auto* array = new Array{*shape};
  *handle = reinterpret_cast<CUarray>(array);
  return cuMemAlloc(&array->base, array->pitch() * array->rows() * std::max<std::size_t>(shape->Depth, 1));
}
CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR* shape, CUarray handle) {
  if (array_of(handle) == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  *shape = array_of(handle)->shape;
  return CUDA_SUCCESS;
}
CUresult cuArrayDestroy(CUarray handle) {
  const std::unique_ptr<const Array> array(array_of(handle));
  return array != nullptr ? cuMemFree(array->base) : Call(__func__, kContext).refusal();
}

// These move nothing.
CUresult cuMemcpyHtoA(CUarray /*to*/, std::size_t /*offset*/, const void* /*from*/, std::size_t /*size*/) {
  return Call(__func__, kContext).refusal();
}
CUresult cuMemcpyAtoH(void* /*to*/, CUarray /*from*/, std::size_t /*offset*/, std::size_t /*size*/) {
  return Call(__func__, kContext).refusal();
}
