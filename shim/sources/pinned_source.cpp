#include "shim/sources/pinned_source.h"

#include <sys/mman.h>

#include "pool/base/wait.h"
#include "shim/base/activity.h"
#include "shim/base/log.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/base/signals_held.h"
#include "shim/interpose/driver.h"
#include "shim/sources/host_pages.h"

namespace cupool {

CUresult PinnedSource::allocate_from_driver(Address* base, Bytes size, SegmentKind kind) {
  const bool wants_to_map = kind != SegmentKind::direct && settings().pinned_backing != PinnedBacking::driver;
  const bool is_write_combined = (identity_.host_flags & CU_MEMHOSTALLOC_WRITECOMBINED) != 0;
  const bool maps = wants_to_map && context().device().registers_host_memory && !is_write_combined;
  Mappings::node_type record = Mappings{{0, {size}}}.extract(0);
  void* pointer = maps ? map_and_register(size) : nullptr;
  record.mapped().own = pointer != nullptr;
  const Nanoseconds start = monotonic_now();
  const CUresult result =
      pointer != nullptr ? CUDA_SUCCESS : driver::cuMemHostAlloc(&pointer, size, identity_.host_flags);
  if (wants_to_map && !record.mapped().own && result == CUDA_SUCCESS) {
    count(is_write_combined ? Reason::write_combined : Reason::fast_pinning_failed,
          {1, size, monotonic_now() - start});
  }
  *base = record.key() = as_address(pointer);
  if (result != CUDA_SUCCESS) return result;
  // Staging memory carries the parent's later copies.
  if (identity_.staging) madvise(pointer, size, MADV_DONTFORK);
  // A direct block goes back without this source.
  if (kind == SegmentKind::direct) return result;
  const LockedWithoutSignals lock(mappings_mutex_);
  mappings_.insert(std::move(record));
  return result;
}

// Programs pass pinned pointers straight to kernels, but write-combined memory may have an address of its own
// there.
bool PinnedSource::has_one_address(Address base) {
  CUdeviceptr on_device = 0;
  return driver::cuMemHostGetDevicePointer_v2(&on_device, as_pointer(base), 0) != CUDA_SUCCESS ||
         on_device == base;
}

// Null sends the caller to the driver.
void* PinnedSource::map_and_register(Bytes size) const {
  void* pointer = map_host_pages(size, settings().pinned_backing, identity_.numa_node);
  if (pointer == nullptr) return nullptr;
  // The driver's own pinned memory is mapped in every context, whatever its flags.
  if (driver::cuMemHostRegister_v2(
          pointer, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP) == CUDA_SUCCESS)
    return pointer;
  log(LogLevel::info, "the driver would not register the mapping; using its own pinned memory");
  munmap(pointer, size);
  return nullptr;
}

CUresult PinnedSource::unpin(Range range, bool own) {
  if (!own) return driver::cuMemFreeHost(as_pointer(range.base));
  // A device that can go on using the pages unregistered need not be waited for by the driver.
  CUresult result =
      context().device().reads_pageable_memory ? context().barrier().wait().result : CUDA_SUCCESS;
  return result == CUDA_SUCCESS ? driver::cuMemHostUnregister(as_pointer(range.base)) : result;
}

CUresult PinnedSource::free_to_driver(Range range) {
  Mappings::node_type record;
  {
    const LockedWithoutSignals lock(mappings_mutex_);
    record = mappings_.extract(range.base);
  }
  const bool own = record && record.mapped().own;
  const CUresult result = unpin(range, own);
  if (own && result == CUDA_SUCCESS) madvise(as_pointer(range.base), range.size, MADV_DONTFORK);
  const LockedWithoutSignals lock(mappings_mutex_);
  if (own || result != CUDA_SUCCESS)
    (result == CUDA_SUCCESS ? unregistered_ : mappings_).insert(std::move(record));
  return result;
}

void PinnedSource::finish_frees(bool may_defer) {
  Mappings now;
  bool defers = false;
  {
    const LockedWithoutSignals lock(mappings_mutex_);
    while (may_defer && !unregistered_.empty() &&
           budget_.take_for_own_use(unregistered_.begin()->second.size)) {
      left_for_later_.insert(unregistered_.extract(unregistered_.begin()));
      defers = true;
    }
    now.swap(unregistered_);
  }
  if (defers) wake_finisher();
  for (const auto& [base, mapping] : now) munmap(as_pointer(base), mapping.size);
}

void PinnedSource::finish_deferred_frees() {
  Mappings deferred;
  {
    const LockedWithoutSignals lock(mappings_mutex_);
    deferred.swap(left_for_later_);
    being_unmapped_ += deferred.size();
  }
  for (const auto& [base, mapping] : deferred) {
    munmap(as_pointer(base), mapping.size);
    budget_.end_own_use(mapping.size);
    --being_unmapped_;
  }
  // The caller may need the pages that another thread has taken. A full allowance of them goes in this time.
  constexpr std::chrono::seconds kLongestUnmapping(1);
  wait_until(deadline_in(kLongestUnmapping), [this] { return being_unmapped_ == 0; });
}

// That includes mappings which a faulted context would not unregister.
void PinnedSource::forget_context() {
  Mappings dead;
  {
    const LockedWithoutSignals lock(mappings_mutex_);
    dead.swap(mappings_);
  }
  for (const auto& [base, mapping] : dead) {
    if (mapping.own) munmap(as_pointer(base), mapping.size);
  }
  finish_deferred_frees();
}

void PinnedSource::leave_out_of_forks(Range unused) {
  const LockedWithoutSignals lock(mappings_mutex_);
  // Its segment may have gone back meanwhile.
  auto segment = mappings_.upper_bound(unused.base);
  if (segment == mappings_.begin()) return;
  --segment;
  if (unused.base + unused.size <= segment->first + segment->second.size)
    madvise(as_pointer(unused.base), unused.size, MADV_DONTFORK);
}

Bytes PinnedSource::available(Bytes /*wanted*/) { return beyond(budget_.capacity(), budget_.held()); }

}  // namespace cupool
