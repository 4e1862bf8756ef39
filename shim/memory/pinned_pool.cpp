#include "shim/memory/pinned_pool.h"

#include <sys/mman.h>

#include <cstring>

#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/interpose/driver.h"
#include "shim/memory/huge_pages.h"

namespace cupool {

CUresult PinnedPool::allocate_from_driver(Address* base, Bytes size) {
  const bool huge = settings().pinned_backing == PinnedBacking::huge && size % kPage == 0 &&
                    size <= pool().budget().capacity() &&
                    (identity().host_flags & CU_MEMHOSTALLOC_WRITECOMBINED) == 0;
  void* pointer = huge ? allocate_huge(size) : nullptr;
  const CUresult result =
      pointer != nullptr ? CUDA_SUCCESS : driver::cuMemHostAlloc(&pointer, size, identity().host_flags);
  *base = as_address(pointer);
  return result;
}

// Null sends the caller to the driver.
void* PinnedPool::allocate_huge(Bytes size) {
  static_assert(CU_MEMHOSTALLOC_PORTABLE == CU_MEMHOSTREGISTER_PORTABLE);
  void* pointer = map_huge_pages(size, identity().numa_node);
  if (pointer == nullptr) return nullptr;
  if (driver::cuMemHostRegister_v2(pointer, size, identity().host_flags | CU_MEMHOSTREGISTER_DEVICEMAP) ==
      CUDA_SUCCESS) {
    // Programs pass pinned pointers straight to kernels.
    CUdeviceptr on_device = 0;
    driver::cuMemHostGetDevicePointer_v2(&on_device, pointer, 0);
    try {
      const std::scoped_lock lock(huge_mutex_);
      if (on_device == as_address(pointer) && huge_segments_.insert(on_device).second) return pointer;
    } catch (const std::bad_alloc&) {
      log(LogLevel::debug, "no host memory to record a huge-page segment");
    }
    driver::cuMemHostUnregister(pointer);
  }
  log(LogLevel::info, "the driver would not take huge pages; using its own pinned memory");
  munmap(pointer, size);
  return nullptr;
}

bool PinnedPool::take_if_huge(Address base) {
  const std::scoped_lock lock(huge_mutex_);
  return huge_segments_.erase(base) != 0;
}

CUresult PinnedPool::free_to_driver(Range range) {
  if (!take_if_huge(range.base)) return driver::cuMemFreeHost(as_pointer(range.base));
  const CUresult result = driver::cuMemHostUnregister(as_pointer(range.base));
  if (result == CUDA_SUCCESS) munmap(as_pointer(range.base), range.size);
  return result;
}

void PinnedPool::forget(Range range) {
  CudaPool::forget(range);
  if (take_if_huge(range.base)) munmap(as_pointer(range.base), range.size);
}

Bytes PinnedPool::available() {
  const Budget& budget = pool().budget();
  return budget.capacity() - std::min(budget.capacity(), budget.held());
}

CUresult PinnedPool::fill(Address address, Bytes bytes, unsigned char value, CUstream /*stream*/) {
  std::memset(as_pointer(address), value, bytes);
  return CUDA_SUCCESS;
}

}  // namespace cupool
