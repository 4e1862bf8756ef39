#include "shim/sync/private_stream.h"

#include "pool/base/wait.h"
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

CUresult PrivateStream::count_clear(CUresult result, Bytes bytes) {
  if (result != CUDA_SUCCESS) return result;
  due_ = std::max(due_.load(), deadline_in(context_.device().time_to_replace(bytes)));
  ++queued_;
  return result;
}

CUresult PrivateStream::queue_zeros(Range range) {
  CUstream stream = nullptr;
  if (const CUresult result = get(stream); result != CUDA_SUCCESS) return result;
  return count_clear(driver::cuMemsetD8Async(range.base, 0, range.size, stream), range.size);
}

void PrivateStream::prepare_uploads() {
  if (CUstream unused = nullptr; get(unused) == CUDA_SUCCESS) context_.pinned_zeros();
}

// The driver sends a plain upload of up to 16 KiB the way of kernels. One of two rows that lie apart always
// goes to the copy engine. The range has at most a page.
bool PrivateStream::upload_zeros(Range range) {
  CUDA_MEMCPY2D halves{};
  halves.srcMemoryType = CU_MEMORYTYPE_HOST;
  halves.srcHost = context_.pinned_zeros();
  halves.srcPitch = kPage / 2;
  halves.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  halves.dstPitch = halves.WidthInBytes = range.size / 2;
  halves.Height = 2;
  const auto upload_at = [&](Address start) {
    halves.dstDevice = start;
    return count_clear(driver::cuMemcpy2DAsync_v2(&halves, stream_), range.size) == CUDA_SUCCESS;
  };
  // With an odd size, the same upload one byte further on reaches the end.
  return halves.srcHost != nullptr && halves.WidthInBytes != 0 && upload_at(range.base) &&
         (range.size % 2 == 0 || upload_at(range.base + 1));
}

CUresult PrivateStream::queue_zeros_beside_kernels(Range range) {
  // A memset of this size needs no room among the running kernels, so it serves if the upload is refused.
  constexpr Bytes kSmallMemset = 4 * kKiB;
  CUstream stream = nullptr;
  CUresult result = get(stream);
  Bytes done = 0;
  const auto next_piece = [&](Bytes most) {
    return Range{range.base + done, std::min(range.size - done, most)};
  };
  while (result == CUDA_SUCCESS && done < range.size && upload_zeros(next_piece(kPage))) done += kPage;
  for (; result == CUDA_SUCCESS && done < range.size; done += kSmallMemset)
    result = queue_zeros(next_piece(kSmallMemset));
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

CUresult PrivateStream::query(std::chrono::nanoseconds patience) {
  CUstream stream = nullptr;
  CUresult result = get(stream);
  if (result != CUDA_SUCCESS) return result;
  wait_until(deadline_in(patience), [&] {
    result = driver::cuStreamQuery(stream);
    return result != CUDA_ERROR_NOT_READY;
  });
  return result;
}

bool PrivateStream::synchronize(Nanoseconds deadline_if_stuck) {
  // A program that probes for the largest block would otherwise wait at every try.
  const std::uint64_t queued = queued_;
  if (finished_ < maybe_stuck_ && !finishes_clears_by(queued == awaited_in_vain_ ? 0 : deadline_if_stuck)) {
    awaited_in_vain_ = queued;
    return false;
  }
  driver::cuStreamSynchronize(stream_);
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
