// The steps that every allocation and free hook shares.
#pragma once

#include <optional>

#include "shim/life/trace_recorder.h"
#include "shim/memory/address_map.h"
#include "shim/memory/contexts.h"
#include "shim/memory/sync_memops.h"

namespace cupool {

// From now on new allocations go to the driver. True the first time.
bool stop_serving();

struct Admission {
  Context* context = nullptr;       // Null: the call is the driver's.
  CUresult refusal = CUDA_SUCCESS;  // An answer that the driver has already given.
};

// Decides whether the calling thread's allocation is cupool's to serve.
Admission admit();

// `address` is 0 after a failure, as with the driver.
CUresult serve(CudaPool& pool, Bytes bytes, Stream stream, Address& address);
inline constexpr Stream kNoStream{nullptr, kContextLane};

// For CUPOOL_POOL=observe: counts what the driver did since `start`.
void observe(CudaPool& pool, Bytes bytes, Nanoseconds start, CUresult result, Address address);

// A free of an address that cupool knows, or a null pool for one that it does not.
struct OpenFree {
  CudaPool* pool = nullptr;
  Claim claim;  // Empty if the free is a misuse, which has been counted.
};
OpenFree open_free(Address address, MemoryKind kind);

inline void note_freed(const OpenFree& open, Address address, Lane stream) {
  if ((open.claim.flags & kSyncMemops) != 0) drop_sync_memops(address, open.claim.serial);
  trace_free(open.pool->identity(), open.claim.serial, stream);
}

// No allocation is ever here, so the driver answers as it would for the program's bad pointer, and cannot
// take it for part of a segment.
inline constexpr Address kNowhere = 1;

// The pool that has `address` in one of its segments, once its context is not about to die.
inline CudaPool* pool_holding(Address address) {
  CudaPool* pool = address_map.owner_of(address);
  return pool != nullptr && pool->context().wait_out_closing() ? address_map.owner_of(address) : pool;
}

// `call` frees a direct block in the driver.
template <typename Call>
CUresult free_direct(const OpenFree& open, Call call) {
  const Nanoseconds start = monotonic_now();
  const CUresult result = call();
  if (result != CUDA_SUCCESS) {
    open.pool->pool().cancel_free(open.claim);
    return result;
  }
  trace_free(open.pool->identity(), open.claim.serial, 0);
  open.pool->pool().finish_free(open.claim, monotonic_now() - start);
  return result;
}

}  // namespace cupool
