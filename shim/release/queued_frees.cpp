#include "shim/release/queued_frees.h"

#include "pool/base/wait.h"
#include "pool/reclaim/waiter.h"
#include "shim/interpose/driver.h"

namespace cupool {

using namespace std::chrono_literals;

bool QueuedFrees::add(Range segment) {
  CUstream stream = nullptr;
  CUresult result = clears_.stream.get(stream);
  if (result == CUDA_SUCCESS) result = driver::cuMemFreeAsync(segment.base, stream);
  if (result == CUDA_SUCCESS) bytes_ += segment.size;
  if (result == CUDA_ERROR_NOT_SUPPORTED) refused_ = true;
  return result == CUDA_SUCCESS;
}

// Only a synchronization makes the driver take the memory back. A fence on the whole context holds even this
// stream, so it is synchronized only once that cannot wait.
Bytes QueuedFrees::finish(bool urgent) {
  if (bytes() == 0) return 0;
  CUstream stream = nullptr;
  clears_.stream.get(stream);
  const auto synchronize_if_idle = [&] {
    // A clear that came after the query could make the synchronization wait for a kernel.
    const std::unique_lock no_clears(clears_.mutex, std::try_to_lock);
    if (!no_clears || driver::cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) return false;
    driver::cuStreamSynchronize(stream);
    return true;
  };
  // Without a fence the stream is done in microseconds, or after other processes have had their time slices.
  const bool finished =
      urgent ? clears_.stream.synchronize(deadline_in(kLongestWaitForOthers))
             : wait_until(deadline_in(context_.barrier().has_fenced() ? 100us : 20ms), synchronize_if_idle);
  return finished ? bytes_.exchange(0) : 0;
}

}  // namespace cupool
