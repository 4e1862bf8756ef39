#include "shim/sources/driver_source.h"

#include "shim/base/no_cancellation.h"
#include "shim/interpose/scopes.h"
#include "shim/sources/address_map.h"
#include "shim/sources/direct_threads.h"

namespace cupool {

Acquired DriverSource::acquire(Bytes size, SegmentKind kind) {
  const NoCancellation uncancelled;
  // The caller has had the driver's verdict; a capture that began since is not this call's to break.
  const RelaxedCapture relaxed;
  if (kind == SegmentKind::direct) DirectThreads::note(size);
  Address base = 0;
  const CUresult result = allocate_from_driver(&base, size, kind);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return {Outcome::out_of_memory};
  if (result != CUDA_SUCCESS) return {Outcome::source_error, result};
  const bool poolable = base % kPage == 0 && has_one_address(base);
  if (kind == SegmentKind::direct) {
    note_direct_block();
  } else if (poolable && !address_map.add({base, size}, owner_)) {
    free_to_driver({base, size});
    finish_frees(false);
    return {Outcome::out_of_memory};
  }
  if (kind != SegmentKind::direct && poolable) has_had_a_segment_ = true;
  return {.base = base, .poolable = poolable};
}

void DriverSource::forget(Range range) { address_map.remove(range, owner_); }

}  // namespace cupool
