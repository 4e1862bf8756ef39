// Stream-ordered allocation and free, and the calls that order streams or show their progress.
#include "shim/base/log.h"
#include "shim/hooks/define_hook.h"
#include "shim/hooks/submit.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/pool_wipe.h"
#include "shim/serve/allocate.h"
#include "shim/serve/free.h"
#include "shim/serve/retry.h"
#include "shim/sync/captures.h"

namespace cupool {
namespace {

// Access that the program grants on a driver pool would not reach cupool's segments.
constinit std::atomic<bool> pool_access_changed = false;

bool serves_async() { return settings().async && settings().pool == PoolMode::on && settings().carve; }

// With a null `wanted`, the call names no pool and gets the device's current one.
bool is_default_pool(CUdevice device, CUmemoryPool wanted) {
  CUmemoryPool standard = nullptr;
  return driver::cuDeviceGetDefaultMemPool(&standard, device) == CUDA_SUCCESS &&
         (wanted != nullptr || driver::cuDeviceGetMemPool(&wanted, device) == CUDA_SUCCESS) &&
         wanted == standard;
}

// With a null `wanted`, the memory comes from the stream's device. If that is not known, it may be any.
bool may_come_from(const DefaultPool& pool, CUmemoryPool wanted, CUstream stream) {
  if (wanted != nullptr) return pool.has_handle(wanted);
  if (pool.kind() != MemoryKind::device) return false;
  CUcontext handle = destination_of(stream).context;
  const Context* context = handle != nullptr ? find_context(handle) : nullptr;
  return context == nullptr || pool.serves(context->device());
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
    const auto prepare_and_forward = [&] {
      DefaultPool::for_each([&](DefaultPool& each) {
        if (each.needs_preparing() && may_come_from(each, wanted, handle))
          each.clear_or_empty(wiper_for(each.kind()));
      });
      return retry(forward);
    };
    return obtain_unpooled(
        Way::stream_ordered, bytes, prepare_and_forward,
        [&](const Context& current, const Activity& call) { note_stream_ordered(current, wanted, call); });
  }
  const Served served = serve(*pool, bytes, *stream);
  *out = served.address.value_or(0);
  return served.result;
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

CUresult mem_free_async(Next<driver::cuMemFreeAsync> next, CUdeviceptr pointer, CUstream stream) {
  const auto forward = [&](Address address) { return next(address, stream); };
  return free_block_on_stream(pointer, next.explicit_stream(stream), std::cref(forward));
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
      StreamHold::wait_for_present_holds(
          destination_of(sizeof...(args) != 0 ? stream_of(next, args...) : nullptr));
  }
  const CUresult result = retry(next, args...);
  if (result == CUDA_SUCCESS) note_synchronization();
  return result;
}

CUresult ctx_synchronize(Next<driver::cuCtxSynchronize> next) {
  if (Barrier::has_context_events()) return then_poll(next);
  const std::uint64_t generation = Submission::generation();
  const CUresult result = then_poll(next);
  if (Context* context = result == CUDA_SUCCESS ? find_context(current_handle()) : nullptr)
    context->barrier().note_finished(generation);
  return result;
}

}  // namespace

CUPOOL_STREAM_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
