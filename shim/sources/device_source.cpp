#include "shim/sources/device_source.h"

#include "pool/allocator/waiter.h"
#include "shim/base/process.h"

namespace cupool {

using namespace std::chrono_literals;

CUresult DeviceSource::allocate_from_driver(Address* base, Bytes size, SegmentKind /*kind*/) {
  CUdeviceptr pointer = 0;
  const CUresult result = driver::cuMemAlloc_v2(&pointer, size);
  *base = pointer;
  if (result == CUDA_SUCCESS) {
    note_change(size, 0);
    // Made on cupool's own thread at the first release, it would hold up launches for 3 to 6 ms.
    if (CUstream unused = nullptr; !release_waits()) stream().get(unused);
  } else {
    free_bytes_good_until_ = 0;
  }
  return result;
}

CUresult DeviceSource::free_to_driver(Range range) {
  note_change(0, range.size);
  return driver::cuMemFree_v2(range.base);
}

void DeviceSource::note_change(Bytes taken, Bytes returned) {
  Bytes before = free_bytes_.load();
  while (!free_bytes_.compare_exchange_weak(before, before - std::min(before, taken) + returned)) {
  }
}

Bytes DeviceSource::available(Bytes wanted) {
  // Asking costs a tenth of a miss, so a burst of misses shares one answer while that shows room.
  constexpr auto kGoodFor = 5ms;
  if (const Bytes known = free_bytes_; known >= wanted && monotonic_now() < free_bytes_good_until_)
    return known;
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  if (driver::cuMemGetInfo_v2(&free_bytes, &total_bytes) != CUDA_SUCCESS) return free_bytes_;
  free_bytes_ = free_bytes;
  free_bytes_good_until_ = deadline_in(kGoodFor);
  return free_bytes;
}

Bytes DeviceSource::empty_other_caches(Urgency /*urgency*/) {
  const Bytes released = other_caches_.empty_for_device_memory();
  if (released != 0) free_bytes_good_until_ = 0;
  return released;
}

bool DeviceSource::ask_neighbours(Nanoseconds deadline) {
  const Card card = context().device().card;
  return settings().neighbours && card != 0 && ask_neighbours_on(card, deadline);
}

bool DeviceSource::queue_release(Range range) {
  CUstream handle = nullptr;
  CUresult result = stream().get(handle);
  if (result == CUDA_SUCCESS) result = driver::cuMemFreeAsync(range.base, handle);
  if (result == CUDA_SUCCESS) held_up_ += range.size;
  if (result == CUDA_ERROR_NOT_SUPPORTED) queueing_refused_ = true;
  return result == CUDA_SUCCESS;
}

// Only a synchronization makes the driver take the memory back. A fence on the whole context holds even this
// stream, so it is synchronized only once that cannot wait.
Bytes DeviceSource::finish_queued_releases(bool urgent) {
  // Without a fence the stream is done in microseconds, or after other processes have had their time slices.
  const Nanoseconds deadline = deadline_in(context().barrier().has_fenced() ? 100us : 20ms);
  CUstream handle = nullptr;
  stream().get(handle);
  const auto synchronize_if_idle = [&] {
    // A clear that came after the query could make the synchronization wait for a kernel.
    const std::unique_lock no_clears(clearing_mutex(), std::try_to_lock);
    if (!no_clears || driver::cuStreamQuery(handle) == CUDA_ERROR_NOT_READY) return false;
    driver::cuStreamSynchronize(handle);
    return true;
  };
  if (urgent && !stream().synchronize(deadline_in(kLongestWaitForOthers))) return 0;
  for (Backoff backoff; !urgent && !synchronize_if_idle(); backoff.wait()) {
    if (monotonic_now() > deadline) return 0;
  }
  const Bytes returned = held_up_.exchange(0);
  note_change(0, returned);
  return returned;
}

CUresult DeviceSource::fill(Address address, Bytes bytes, unsigned char value, CUstream stream) {
  if (stream != nullptr) return driver::cuMemsetD8Async(address, value, bytes, stream);
  const NoCancellation uncancelled;
  const RelaxedCapture relaxed;
  // A stream of cupool's own, so that the fill waits for none of the program's work.
  CUresult result = fill_stream_.get(stream);
  if (result == CUDA_SUCCESS) result = driver::cuMemsetD8Async(address, value, bytes, stream);
  return result == CUDA_SUCCESS ? driver::cuStreamSynchronize(stream) : result;
}

Bytes DeviceSource::forget_context() {
  free_bytes_good_until_ = 0;
  fill_stream_.forget();
  return held_up_.exchange(0) + DriverSource::forget_context();
}

}  // namespace cupool
