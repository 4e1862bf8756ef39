// Stream-ordered allocation and free, and the calls that order streams or show their progress.
#include <memory>

#include "shim/base/log.h"
#include "shim/hooks/retry.h"
#include "shim/hooks/serve.h"
#include "shim/hooks/submit.h"
#include "shim/interpose/define_hook.h"
#include "shim/interpose/scopes.h"
#include "shim/sync/captures.h"

namespace cupool {
namespace {

// Access that the program grants on a driver pool would not reach cupool's segments.
constinit std::atomic<bool> pool_access_changed = false;

bool serves_async() { return settings().async && settings().pool == PoolMode::on && settings().carve; }

// Null unless the stream runs in `context` and the driver gives it an id.
std::optional<Stream> stream_in(const Context& context, CUstream handle) {
  CUcontext owner = nullptr;
  unsigned long long id = 0;
  if (driver::cuStreamGetCtx(handle, &owner) != CUDA_SUCCESS || owner != context.handle() ||
      driver::cuStreamGetId(handle, &id) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return Stream{handle, id};
}

// With a null `wanted`, the call names no pool and gets the device's current one.
bool is_default_pool(CUdevice device, CUmemoryPool wanted) {
  CUmemoryPool standard = nullptr;
  return driver::cuDeviceGetDefaultMemPool(&standard, device) == CUDA_SUCCESS &&
         (wanted != nullptr || driver::cuDeviceGetMemPool(&wanted, device) == CUDA_SUCCESS) &&
         wanted == standard;
}

template <typename Forward>
CUresult allocate_async(CUdeviceptr* out, Bytes bytes, CUmemoryPool wanted, CUstream handle,
                        Forward forward) {
  const bool ours =
      serves_async() && out != nullptr && bytes != 0 && !capture_under_way() && !pool_access_changed;
  const Admission admission = ours ? admit() : Admission();
  if (admission.refusal != CUDA_SUCCESS) return admission.refusal;
  Context* context = admission.context;
  const auto stream = context != nullptr ? stream_in(*context, handle) : std::nullopt;
  CudaPool* pool = stream && is_default_pool(context->device().ordinal, wanted)
                       ? pool_to_serve(*context, MemoryKind::device)
                       : nullptr;
  if (pool == nullptr || !pool->pool().config().carve) {
    for_each_group([](PoolGroup& group) { group.other_caches.default_pool.prepare_allocation(); });
    return obtain_unpooled(Way::stream_ordered, bytes, [&] { return retry(forward); });
  }
  Address address = 0;
  const CUresult result = serve(*pool, bytes, *stream, address);
  *out = address;
  return result;
}

CUresult mem_alloc_async(Next<driver::cuMemAllocAsync> next, CUdeviceptr* out, std::size_t bytes,
                         CUstream stream) {
  return allocate_async(out, bytes, nullptr, next.explicit_stream(stream),
                        [&] { return next(out, bytes, stream); });
}

CUresult mem_alloc_from_pool_async(Next<driver::cuMemAllocFromPoolAsync> next, CUdeviceptr* out,
                                   std::size_t bytes, CUmemoryPool pool, CUstream stream) {
  const auto forward = [&] { return next(out, bytes, pool, stream); };
  return pool == nullptr ? forward()
                         : allocate_async(out, bytes, pool, next.explicit_stream(stream), forward);
}

// For what an event cannot cover, such as another context's stream.
CUresult free_in_callback(const OpenFree& open, CUstream stream) {
  std::unique_ptr<OpenFree> held(new (std::nothrow) OpenFree(open));
  if (held == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto finish = [](void* argument) {
    const std::unique_ptr<OpenFree> reached(static_cast<OpenFree*>(argument));
    reached->pool->pool().finish_free(reached->claim, 0);
  };
  const CUresult result = driver::cuLaunchHostFunc(stream, finish, held.get());
  if (result == CUDA_SUCCESS) std::ignore = held.release();
  return result;
}

CUresult mem_free_async(Next<driver::cuMemFreeAsync> next, CUdeviceptr pointer, CUstream named) {
  const OpenFree open = open_free(pointer, MemoryKind::device);
  if (open.pool == nullptr) {
    const CUresult result = counted(Way::stream_ordered, 0, [&] { return next(pointer, named); });
    note_unpooled_free();
    return result;
  }
  if (!open.claim) return next(kNowhere, named);
  if (open.claim.direct) return free_direct(open, true, [&] { return next(pointer, named); });

  CUstream handle = next.explicit_stream(named);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = driver::cuStreamIsCapturing(handle, &capture);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    // A graph can free only what a graph allocated.
    open.pool->pool().cancel_free(open.claim);
    return next(kNowhere, named);
  }
  if (result == CUDA_SUCCESS && (open.claim.flags & kStreamOrdered) == 0) result = driver_verdict();
  if (result == CUDA_SUCCESS && open.pool->traits().migrates) result = CUDA_ERROR_NOT_SUPPORTED;
  if (StreamHold::any()) StreamHold::wait_out(destination_of(handle));
  const auto stream = stream_in(open.pool->context(), handle);
  const bool by_event = result == CUDA_SUCCESS && stream && (open.claim.flags & kExported) == 0 &&
                        open.pool->pending().free_on_stream(open.claim, *stream);
  if (result == CUDA_SUCCESS && !by_event) result = free_in_callback(open, handle);
  if (result == CUDA_SUCCESS) {
    note_freed(open, pointer, stream ? stream->lane : 0);
  } else {
    open.pool->pool().cancel_free(open.claim);
  }
  return result;
}

CUresult mem_pool_set_access(Next<driver::cuMemPoolSetAccess> next, CUmemoryPool pool,
                             const CUmemAccessDesc* map, std::size_t count) {
  const CUresult result = retry(next, pool, map, count);
  int devices = 0;
  if (result != CUDA_SUCCESS || !serves_async() || driver::cuDeviceGetCount(&devices) != CUDA_SUCCESS)
    return result;
  for (CUdevice device = 0; device < devices; ++device) {
    if (is_default_pool(device, pool) && !pool_access_changed.exchange(true)) {
      log(LogLevel::warn,
          "the program shares the default memory pool, so CUPOOL_ASYNC ends here; "
          "blocks that it has served are not shared");
    }
  }
  return result;
}

// Calls `note` only where the order of streams can open a chance for reuse.
template <typename Note>
void note_order(CUstream handle, Note note) {
  CUcontext current = serves_async() && !capture_under_way() ? current_handle() : nullptr;
  Context* context = current != nullptr ? find_context(current) : nullptr;
  CudaPool* pool =
      context != nullptr ? find_pool(*context, identity_for(*context, MemoryKind::device)) : nullptr;
  if (pool == nullptr || !pool->pending().any()) return;
  try {
    if (const auto stream = stream_in(*context, handle)) note(pool->pending(), stream->lane);
  } catch (const std::bad_alloc&) {
    return;  // Only a chance for reuse is lost.
  }
}

template <typename Function, typename... Flags>
CUresult event_record(Function next, CUevent event, CUstream stream, Flags... flags) {
  note_order(next.explicit_stream(stream),
             [&](PendingFrees& pending, Lane lane) { pending.note_record(event, lane); });
  return submit(next, event, stream, flags...);
}

CUresult stream_wait_event(Next<driver::cuStreamWaitEvent> next, CUstream stream, CUevent event,
                           unsigned flags) {
  const CUresult result = submit(next, stream, event, flags);
  if (result == CUDA_SUCCESS) {
    note_order(next.explicit_stream(stream),
               [&](PendingFrees& pending, Lane lane) { pending.note_wait(lane, event); });
  }
  return result;
}

template <typename Function, typename... Args>
CUresult then_poll(Function next, Args... args) {
  // It must not return between two parts of another thread's copy.
  if constexpr (!(... || std::is_same_v<Args, CUevent>)) {
    if (StreamHold::any())
      StreamHold::wait_out(destination_of(sizeof...(args) != 0 ? stream_of(next, args...) : nullptr));
  }
  const CUresult result = retry(next, args...);
  if (result != CUDA_SUCCESS) return result;
  for_each_pool([](CudaPool& pool) {
    if (pool.pending().any()) pool.pending().settle(Effort::poll);
  });
  for_each_group([](PoolGroup& group) { group.other_caches.default_pool.note_synchronization(); });
  return result;
}

}  // namespace

CUPOOL_STREAM_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
