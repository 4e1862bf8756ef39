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
// Unless this gives Reason::none, the driver allocates the block, and the pool only counts it.
Reason reason_not_to_pool(CudaPool& pool, Bytes bytes);

// For a call that gets memory from the driver, and that no pool serves. After a success it starts what a
// report needs, and calls `note` with the context and the call's figures.
template <typename Call, typename Note>
CUresult obtain_unpooled(Way way, Bytes bytes, Call call, Note note) {
  const Timing timing(way);
  const CUresult result = call();
  const Activity activity = timing.end(1, result == CUDA_SUCCESS ? bytes : 0);
  try {
    if (const Context* context = result == CUDA_SUCCESS ? context_to_serve() : nullptr)
      note(*context, activity);
  } catch (const std::exception&) {
    return result;  // The program has its memory, and the next call tries again.
  }
  return result;
}
template <typename Call>
CUresult obtain_unpooled(Way way, Bytes bytes, Call call) {
  return obtain_unpooled(way, bytes, call, [](const Context& /*context*/, const Activity& /*call*/) {});
}

// Call after an allocation from one of the driver's pools, which from then on keeps what is freed. `from` is
// null for the device's current pool.
void note_stream_ordered(const Context& context, CUmemoryPool from, const Activity& call);

// For CUPOOL_CHECK=always, after an operation on the pool.
void act_on_violations(Pool& pool);

}  // namespace cupool
