#include "shim/sources/device_source.h"

#include "shim/interpose/driver.h"

namespace cupool {

using namespace std::chrono_literals;

CUresult DeviceSource::allocate_from_driver(Address* base, Bytes size, SegmentKind /*kind*/) {
  CUdeviceptr pointer = 0;
  const CUresult result = driver::cuMemAlloc_v2(&pointer, size);
  *base = pointer;
  if (result == CUDA_SUCCESS) {
    note_change(size, 0);
    // Made on cupool's own thread at the first release, it would hold up launches for 3 to 6 ms.
    if (CUstream unused = nullptr; context().device().has_stream_ordered_frees) release_stream_.get(unused);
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
  while (!free_bytes_.compare_exchange_weak(before, beyond(before, taken) + returned)) {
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

}  // namespace cupool
