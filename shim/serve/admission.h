// Decides whether a call is cupool's to serve, and which pool serves it.
#pragma once

#include "shim/base/activity.h"
#include "shim/memory/pools.h"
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
// Whether the pool only counts this block, which the driver allocates.
bool is_left_to_the_driver(CudaPool& pool, Bytes bytes);

// For a call that gets memory from the driver, and that no pool serves. After a success it starts what a
// report needs, and calls `note` with the context.
template <typename Call, typename Note>
CUresult obtain_unpooled(Way way, Bytes bytes, Call call, Note note) {
  const CUresult result = counted(way, bytes, call);
  try {
    if (const Context* context = result == CUDA_SUCCESS ? context_to_serve() : nullptr) note(*context);
  } catch (const std::exception&) {
    return result;  // The program has its memory, and the next call tries again.
  }
  return result;
}
template <typename Call>
CUresult obtain_unpooled(Way way, Bytes bytes, Call call) {
  return obtain_unpooled(way, bytes, call, [](const Context& /*context*/) {});
}

// Call after an allocation from one of the driver's pools, which from then on keeps what is freed. `from` is
// null for the device's current pool.
void note_stream_ordered(const Context& context, CUmemoryPool from);

// For CUPOOL_CHECK=always, after an operation on the pool.
void act_on_violations(Pool& pool);

}  // namespace cupool
