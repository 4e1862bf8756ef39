#include "shim/sources/pinned_source.h"

#include <sys/mman.h>

#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/base/signals_held.h"
#include "shim/interpose/driver.h"
#include "shim/sources/host_pages.h"

namespace cupool {

CUresult PinnedSource::allocate_from_driver(Address* base, Bytes size) {
  const bool maps = settings().pinned_backing != PinnedBacking::driver &&
                    context().device().registers_host_memory && size % kPage == 0 &&
                    size <= budget_.capacity() && (identity_.host_flags & CU_MEMHOSTALLOC_WRITECOMBINED) == 0;
  void* pointer = maps ? map_and_register(size) : nullptr;
  const CUresult result =
      pointer != nullptr ? CUDA_SUCCESS : driver::cuMemHostAlloc(&pointer, size, identity_.host_flags);
  *base = as_address(pointer);
  return result;
}

// Null sends the caller to the driver.
void* PinnedSource::map_and_register(Bytes size) {
  void* pointer = map_host_pages(size, settings().pinned_backing, identity_.numa_node);
  if (pointer == nullptr) return nullptr;
  // The driver's own pinned memory is mapped in every context, whatever its flags.
  if (driver::cuMemHostRegister_v2(
          pointer, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP) == CUDA_SUCCESS) {
    // Programs pass pinned pointers straight to kernels.
    CUdeviceptr on_device = 0;
    driver::cuMemHostGetDevicePointer_v2(&on_device, pointer, 0);
    try {
      const LockedWithoutSignals lock(mappings_mutex_);
      if (on_device == as_address(pointer) && mappings_.emplace(on_device, size).second) return pointer;
    } catch (const std::bad_alloc&) {
      log(LogLevel::debug, "no host memory to record a mapping");
    }
    driver::cuMemHostUnregister(pointer);
  }
  log(LogLevel::info, "the driver would not register the mapping; using its own pinned memory");
  munmap(pointer, size);
  return nullptr;
}

bool PinnedSource::is_own_mapping(Address base) {
  const LockedWithoutSignals lock(mappings_mutex_);
  return mappings_.contains(base);
}

void PinnedSource::unmap_if_own(Range range) {
  if (const LockedWithoutSignals lock(mappings_mutex_); mappings_.erase(range.base) == 0) return;
  munmap(as_pointer(range.base), range.size);
}

CUresult PinnedSource::free_to_driver(Range range) {
  if (!is_own_mapping(range.base)) return driver::cuMemFreeHost(as_pointer(range.base));
  const CUresult result = driver::cuMemHostUnregister(as_pointer(range.base));
  if (result == CUDA_SUCCESS) unmap_if_own(range);
  return result;
}

// That includes mappings which a faulted context would not unregister.
Bytes PinnedSource::forget_context() {
  const LockedWithoutSignals lock(mappings_mutex_);
  for (const auto& [base, size] : mappings_) munmap(as_pointer(base), size);
  mappings_.clear();
  return DriverSource::forget_context();
}

void PinnedSource::leave_out_of_forks(std::span<const Range> unused) {
  const LockedWithoutSignals lock(mappings_mutex_);
  for (const auto& [base, size] : mappings_) madvise(as_pointer(base), size, MADV_KEEPONFORK);
  for (const Range& range : unused) {
    // Its segment may be the driver's, or gone.
    auto mapping = mappings_.upper_bound(range.base);
    if (mapping == mappings_.begin()) continue;
    --mapping;
    if (range.base + range.size <= mapping->first + mapping->second)
      madvise(as_pointer(range.base), range.size, MADV_WIPEONFORK);
  }
}

Bytes PinnedSource::available(Bytes /*wanted*/) {
  return budget_.capacity() - std::min(budget_.capacity(), budget_.held());
}

}  // namespace cupool
