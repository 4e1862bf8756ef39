#include "shim/memory/device_pool.h"

#include "shim/interpose/scopes.h"
#include "shim/memory/context.h"

namespace cupool {

CUresult DevicePool::allocate_from_driver(Address* base, Bytes size) {
  CUdeviceptr pointer = 0;
  const CUresult result = driver::cuMemAlloc_v2(&pointer, size);
  *base = pointer;
  return result;
}

CUresult DevicePool::free_to_driver(Range range) { return driver::cuMemFree_v2(range.base); }

Bytes DevicePool::available() {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  return driver::cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS ? free_bytes : 0;
}

CUresult DevicePool::fill(Address address, Bytes bytes, unsigned char value, CUstream stream) {
  if (stream != nullptr) return driver::cuMemsetD8Async(address, value, bytes, stream);
  const RelaxedCapture relaxed;
  {
    // A stream of cupool's own, so that the fill waits for none of the program's work.
    const std::scoped_lock lock(fill_mutex_);
    if (fill_stream_ == nullptr) {
      const CUresult result = CurrentContext(context().handle())
                                  .call(driver::cuStreamCreate, &fill_stream_, CU_STREAM_NON_BLOCKING);
      if (result != CUDA_SUCCESS) return result;
    }
    stream = fill_stream_;
  }
  const CUresult result = driver::cuMemsetD8Async(address, value, bytes, stream);
  return result == CUDA_SUCCESS ? driver::cuStreamSynchronize(stream) : result;
}

void DevicePool::forget_all() {
  CudaPool::forget_all();
  const std::scoped_lock lock(fill_mutex_);
  fill_stream_ = nullptr;
}

}  // namespace cupool
