// The steps that every allocation and free hook shares.
#pragma once

#include <optional>

#include "shim/base/activity.h"
#include "shim/life/trace_recorder.h"
#include "shim/memory/direct_blocks.h"
#include "shim/memory/pools.h"
#include "shim/memory/sync_memops.h"
#include "shim/sync/contexts.h"

namespace cupool {

// From now on new allocations go to the driver. True the first time.
bool stop_serving();

struct Admission {
  Context* context = nullptr;       // Null: the call is the driver's.
  CUresult refusal = CUDA_SUCCESS;  // An answer that the driver has already given.
};

// The current context, with cupool's threads started. Null once cupool has stopped serving.
Context* context_to_serve();
// Decides whether the calling thread's allocation is cupool's to serve.
Admission admit();

// The pool for a call in this context, and with it the threads that pools need. Null if none can be made yet.
CudaPool* pool_to_serve(Context& context, MemoryKind kind, unsigned host_flags = 0);

// Starts what a report needs, and for stream-ordered memory has the driver's pool keep what is freed.
void note_unpooled(Way way) noexcept;

// The block may have been from the driver's default pool.
inline void note_unpooled_free() {
  for_each_group([](PoolGroup& group) { group.other_caches.default_pool.note_free(); });
}

// For a call that gets memory from the driver, and that no pool serves.
template <typename Call>
CUresult obtain_unpooled(Way way, Bytes bytes, Call call) {
  const CUresult result = counted(way, bytes, call);
  if (result == CUDA_SUCCESS) note_unpooled(way);
  return result;
}

// For CUPOOL_CHECK=always, after an operation on the pool.
void act_on_violations(Pool& pool);

// `address` is 0 after a failure, as with the driver.
CUresult serve(CudaPool& pool, Bytes bytes, Stream stream, Address& address);
inline constexpr Stream kNoStream{nullptr, kContextLane};

// For a block that is not pooled: counts what the driver did since `start`. False if the block could not be
// cleared, so that the caller has to allocate another. See note_direct_block() for `is_last_resort`.
[[gnu::noinline]] bool observe(CudaPool& pool, Range block, Nanoseconds start, bool is_last_resort);
[[gnu::cold, gnu::noinline]] void observe_refusal(CudaPool& pool, Bytes bytes) noexcept;

// A free of an address that cupool knows, or a null pool for one that it does not.
struct OpenFree {
  CudaPool* pool = nullptr;
  Claim claim;  // Empty if the free is a misuse, which has been counted.
};
OpenFree open_free(Address address, MemoryKind kind);

inline void note_freed(const OpenFree& open, Address address, Lane stream) {
  if ((open.claim.flags & kSyncMemops) != 0) drop_sync_memops(address, open.claim.serial);
  trace_free(open.pool->identity(), open.claim.serial, stream);
  act_on_violations(open.pool->pool());
}

// No allocation is ever here, so the driver answers as it would for the program's bad pointer, and cannot
// take it for part of a segment.
inline constexpr Address kNowhere = 1;

// `call` frees a direct block in the driver.
template <typename Call>
CUresult free_direct(const OpenFree& open, bool on_stream, Call call) {
  const Nanoseconds start = monotonic_now();
  CUresult result = prepare_direct_free(*open.pool, {open.claim.address, open.claim.requested}, on_stream);
  if (result == CUDA_SUCCESS) result = call();
  if (result != CUDA_SUCCESS) {
    open.pool->pool().cancel_free(open.claim);
    return result;
  }
  finish_direct_free(open.claim.address);
  if (!on_stream) open.pool->direct_clearer().make_real_frees();
  trace_free(open.pool->identity(), open.claim.serial, 0);
  open.pool->pool().finish_free(open.claim, monotonic_now() - start);
  return result;
}

}  // namespace cupool
