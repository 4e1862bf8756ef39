// Every form of copy between two blocks.
#include "tests/differential/interpreter/objects.h"

// The header gives this name only to programs that use per-thread streams throughout.
extern "C" CUresult copy_on_per_thread_stream(CUdeviceptr, CUdeviceptr, std::size_t) asm("cuMemcpy_ptds");

namespace {

struct Copy {
  explicit Copy(const Operation& operation)
      : to(block_of(operation)),
        from(block_of(operation, "from")),
        shape(operation, to),
        stream(stream_of(operation)),
        blocking(operation.has("blocking")) {
    to.address += operation.number("at");
    from.address += operation.number("from_at");
  }

  Block to;
  Block from;
  Shape shape;
  CUstream stream;
  bool blocking;
};

CUresult copy_unified(const Copy& copy) {
  if (!copy.blocking) return cuMemcpyAsync(copy.to.address, copy.from.address, copy.shape.size, copy.stream);
  const auto call = copy.stream == CU_STREAM_PER_THREAD ? &copy_on_per_thread_stream : &cuMemcpy;
  return call(copy.to.address, copy.from.address, copy.shape.size);
}

CUresult copy_directed(const Copy& copy) {
  const CUdeviceptr to = copy.to.address;
  const CUdeviceptr from = copy.from.address;
  const std::size_t size = copy.shape.size;
  if (copy.from.on_host()) {
    return copy.blocking ? cuMemcpyHtoD(to, pointer_to(from), size)
                         : cuMemcpyHtoDAsync(to, pointer_to(from), size, copy.stream);
  }
  if (copy.to.on_host()) {
    return copy.blocking ? cuMemcpyDtoH(pointer_to(to), from, size)
                         : cuMemcpyDtoHAsync(pointer_to(to), from, size, copy.stream);
  }
  return copy.blocking ? cuMemcpyDtoD(to, from, size) : cuMemcpyDtoDAsync(to, from, size, copy.stream);
}

template <typename Description>
Description describe_rows(const Copy& copy) {
  Description rows{};
  rows.srcMemoryType = copy.from.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  rows.dstMemoryType = copy.to.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  rows.srcHost = pointer_to(rows.srcDevice = copy.from.address);
  rows.dstHost = pointer_to(rows.dstDevice = copy.to.address);
  rows.srcPitch = rows.dstPitch = copy.shape.pitch;
  rows.WidthInBytes = copy.shape.width;
  rows.Height = copy.shape.rows;
  return rows;
}

CUresult copy_rows(const Copy& copy) {
  const auto rows = describe_rows<CUDA_MEMCPY2D>(copy);
  return copy.blocking ? cuMemcpy2DUnaligned(&rows) : cuMemcpy2DAsync(&rows, copy.stream);
}

CUresult copy_slices(const Copy& copy) {
  auto box = describe_rows<CUDA_MEMCPY3D>(copy);
  box.Depth = box.Height % 2 == 0 ? 2 : 1;
  box.srcHeight = box.dstHeight = box.Height /= box.Depth;
  return copy.blocking ? cuMemcpy3D(&box) : cuMemcpy3DAsync(&box, copy.stream);
}

CUresult copy_as_batch(Copy copy) {
  CUmemcpyAttributes attributes{};
  attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  std::size_t first = 0;
  return cuMemcpyBatchAsync(&copy.to.address, &copy.from.address, &copy.shape.size, 1, &attributes, &first, 1,
                            copy.stream);
}

CUresult copy_as_batch_of_boxes(const Copy& copy) {
  const auto operand = [&](const Block& block) {
    return CUmemcpy3DOperand{CU_MEMCPY_OPERAND_TYPE_POINTER,
                             {.ptr = {block.address, copy.shape.pitch, 0, {}}}};
  };
  CUDA_MEMCPY3D_BATCH_OP box{operand(copy.from),
                             operand(copy.to),
                             {copy.shape.width, copy.shape.rows, 1},
                             CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                             0};
  return cuMemcpy3DBatchAsync(1, &box, 0, copy.stream);
}

// The array goes with its context, since destroying it would wait for the GPU.
CUresult copy_through_array(const Copy& copy) {
  constexpr std::size_t kRowBytes = 4096;
  const CUDA_ARRAY3D_DESCRIPTOR shape{
      kRowBytes, copy.shape.size / kRowBytes, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1, 0};
  auto in = describe_rows<CUDA_MEMCPY3D>(copy);
  in.srcPitch = in.dstPitch = in.WidthInBytes = kRowBytes;
  in.srcHeight = in.dstHeight = in.Height = shape.Height;
  in.Depth = 1;
  CUDA_MEMCPY3D out = in;
  CUresult result = cuArray3DCreate(&in.dstArray, &shape);
  out.srcArray = in.dstArray;
  out.srcMemoryType = in.dstMemoryType = CU_MEMORYTYPE_ARRAY;
  if (result == CUDA_SUCCESS) result = cuMemcpy3DAsync(&in, copy.stream);
  return result == CUDA_SUCCESS ? cuMemcpy3DAsync(&out, copy.stream) : result;
}

CUresult copy_in_form(const Copy& copy, const std::string& form, CUcontext context) {
  if (form == "directed") return copy_directed(copy);
  if (form == "rows") return copy_rows(copy);
  if (form == "slices") return copy_slices(copy);
  if (form == "batch") return copy_as_batch(copy);
  if (form == "boxes") return copy_as_batch_of_boxes(copy);
  if (form == "array") return copy_through_array(copy);
  if (form == "peer")
    return cuMemcpyPeerAsync(copy.to.address, context, copy.from.address, context, copy.shape.size,
                             copy.stream);
  return copy_unified(copy);
}

}  // namespace

VERB(copy) {
  return words(copy_in_form(Copy(operation), operation.word("form"), context_of(operation).handle));
}
