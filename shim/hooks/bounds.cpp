// Fills, and the copies that are never staged. The driver checks their ranges against the segment, so it
// would let them reach the next block. With kNowhere for such a range, it refuses the call as it does bare.
#include "shim/memory/bounds.h"
#include "shim/hooks/define_hook.h"
#include "shim/hooks/submit.h"
#include "shim/serve/admission.h"

namespace cupool {
namespace {

Address checked(Address pointer, Bytes bytes) {
  return leaves_its_block({pointer, bytes}) ? kNowhere : pointer;
}

// The sum and the product stop at a value that no block reaches.
Bytes span_of_rows(Bytes rows, Bytes pitch, Bytes elements, Bytes element_bytes) {
  Bytes row = 0;
  Bytes span = 0;
  if (rows == 0 || elements == 0) return 0;
  const bool overflows = __builtin_mul_overflow(elements, element_bytes, &row) ||
                         __builtin_mul_overflow(rows - 1, pitch, &span) ||
                         __builtin_add_overflow(span, row, &span);
  return overflows ? ~Bytes{0} : span;
}

template <typename Function, typename Value, typename... Stream>
CUresult fill_range(Function next, CUdeviceptr to, Value value, std::size_t count, Stream... stream) {
  return submit(next, checked(to, span_of_rows(1, 0, count, sizeof(value))), value, count, stream...);
}

template <typename Function, typename Value, typename... Stream>
CUresult fill_rows(Function next, CUdeviceptr to, std::size_t pitch, Value value, std::size_t width,
                   std::size_t rows, Stream... stream) {
  return submit(next, checked(to, span_of_rows(rows, pitch, width, sizeof(value))), pitch, value, width, rows,
                stream...);
}

template <typename Function, typename... Stream>
CUresult copy_to_peer(Function next, CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                      CUcontext from_context, std::size_t bytes, Stream... stream) {
  return submit(next, checked(to, bytes), to_context, checked(from, bytes), from_context, bytes, stream...);
}

template <typename Function>
CUresult copy_array_to_device(Function next, CUdeviceptr to, CUarray from, std::size_t offset,
                              std::size_t bytes) {
  return submit(next, checked(to, bytes), from, offset, bytes);
}

template <typename Function>
CUresult copy_device_to_array(Function next, CUarray to, std::size_t offset, CUdeviceptr from,
                              std::size_t bytes) {
  return submit(next, to, offset, checked(from, bytes), bytes);
}

// The driver would take kNowhere for pageable memory here.
template <typename Function>
CUresult copy_with_attributes(Function next, CUdeviceptr to, CUdeviceptr from, std::size_t bytes,
                              CUmemcpyAttributes* attributes, CUstream stream) {
  if (leaves_its_block({to, bytes}) || leaves_its_block({from, bytes})) return CUDA_ERROR_INVALID_VALUE;
  return submit(next, to, from, bytes, attributes, stream);
}

}  // namespace

CUPOOL_FILL_HOOKS(CUPOOL_DEFINE_HOOK)
CUPOOL_TRANSFER_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
