#include "shim/sources/managed_source.h"

#include "shim/interpose/driver.h"

namespace cupool {

CUresult ManagedSource::allocate_from_driver(Address* base, Bytes size, SegmentKind /*kind*/) {
  CUdeviceptr pointer = 0;
  const CUresult result = driver::cuMemAllocManaged(&pointer, size, attach_);
  *base = pointer;
  return result;
}

CUresult ManagedSource::free_to_driver(Range range) { return driver::cuMemFree_v2(range.base); }

Bytes ManagedSource::available(Bytes /*wanted*/) {
  std::size_t free_on_device = 0;
  std::size_t total = 0;
  driver::cuMemGetInfo_v2(&free_on_device, &total);
  budget_.cache_at_most(free_on_device);
  return free_on_device;
}

}  // namespace cupool
