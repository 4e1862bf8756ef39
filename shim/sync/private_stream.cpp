#include "shim/sync/private_stream.h"

#include "shim/interpose/scopes.h"

namespace cupool {

CUresult PrivateStream::get(CUstream& stream) {
  stream = stream_;
  if (stream != nullptr) return CUDA_SUCCESS;
  const std::scoped_lock lock(making_);
  stream = stream_;
  if (stream != nullptr) return CUDA_SUCCESS;
  const CUresult result =
      CurrentContext(context_.handle()).call(driver::cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  if (result == CUDA_SUCCESS) stream_ = stream;
  return result;
}

CUresult PrivateStream::queue_zeros(Range range) {
  CUstream stream = nullptr;
  CUresult result = get(stream);
  if (result == CUDA_SUCCESS) result = driver::cuMemsetD8Async(range.base, 0, range.size, stream);
  if (result != CUDA_SUCCESS) return result;
  due_ = std::max(due_.load(), deadline_in(context_.device().time_to_replace(range.size)));
  ++queued_;
  return result;
}

bool PrivateStream::finishes_clears_by(Nanoseconds deadline) {
  const std::uint64_t queued = queued_;
  for (; finished_ < queued; spin_once()) {
    const CUresult result = driver::cuStreamQuery(stream_);
    if (result == CUDA_SUCCESS) {
      // A lower number than another thread's costs only one more query.
      finished_ = queued;
      break;
    }
    if (result != CUDA_ERROR_NOT_READY || monotonic_now() >= deadline) return false;
  }
  return true;
}

void PrivateStream::destroy() {
  if (stream_ != nullptr) driver::cuStreamDestroy_v2(stream_);
  forget();
}

void PrivateStream::forget() {
  stream_ = nullptr;
  finished_ = queued_.load();
}

}  // namespace cupool
