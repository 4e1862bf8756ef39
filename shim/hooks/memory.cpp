// Synchronous allocation and free. Arguments that the driver would reject go to it as they are.
//
// A hit crosses a dozen small functions, so the hooks are flattened, and what a hit does not need is
// noinline.
#include "shim/hooks/retry.h"
#include "shim/hooks/serve.h"
#include "shim/interpose/define_hook.h"
#include "shim/memory/free_modes.h"
#include "shim/memory/ipc_handle.h"
#include "shim/sources/direct_threads.h"
#include "shim/sources/managed_source.h"

namespace cupool {
namespace {

Address address_in(CUdeviceptr pointer) { return pointer; }
Address address_in(void* pointer) { return as_address(pointer); }
void store(CUdeviceptr* out, Address address) { *out = address; }
void store(void** out, Address address) { *out = as_pointer(address); }

template <typename Forward>
[[gnu::noinline]] CUresult allocate_in_driver(MemoryKind kind, Forward forward) {
  return retry_for(Shortage({}, traits_of(kind).on_host), forward);
}

bool pools_managed_memory(CudaPool& pool, Bytes bytes) {
  if (!settings().managed || !can_pool_managed_memory(pool.context())) return false;
  // The rest is about speed, and only pooled blocks are poisoned.
  if (settings().fill == Fill::poison) return true;
  // A clear faults in the pages that the program never touched. Up to this size, it is still about as fast as
  // the driver's own allocation and free once they are in.
  constexpr Bytes kLargestCleared = 64 * kMiB;
  if (settings().fill == Fill::zero && bytes > kLargestCleared) return false;
  // Before the first free there is nothing to reuse. Blocks that stay then lie as they do bare, which decides
  // how often the driver's own reuse faults if cupool steps aside.
  return pool.pool().frees().finished != 0 && !pool.other_caches().is_being_queried() &&
         reuse_of_managed_memory_pays(bytes);
}

bool is_left_to_the_driver(CudaPool& pool, Bytes bytes) {
  if (settings().pool == PoolMode::observe) return true;
  if (pool.traits().migrates) return !pools_managed_memory(pool, bytes);
  // The handle of its segment would show an importer another size.
  return !pool.pool().config().carve && bytes > kLargestSmall && bytes % kPage != 0 &&
         ipc_layout() == IpcLayout::unknown;
}

// The driver never refuses a managed block for lack of room. It pages the block in and out instead.
void make_way_for_managed_block(CudaPool& pool, Bytes bytes) {
  if (bytes > kLargestSmall && pool.other_caches().hold_device_memory() &&
      pool.source().available(bytes) < bytes)
    pool.source().empty_other_caches(Urgency::quietly);
}

// A block whose clear is late is set aside, and the driver is asked for another.
template <typename Out, typename Forward>
CUresult allocate_directly(CudaPool& pool, Out* out, Bytes bytes, Forward forward) {
  using enum DirectClearer::Attempt;
  CUresult result = CUDA_SUCCESS;
  const auto attempt = [&](bool is_last_resort) {
    const Nanoseconds start = monotonic_now();
    result = allocate_in_driver(pool.identity().kind, forward);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return ran_out;
    if (result != CUDA_SUCCESS) return done;
    return observe(pool, {address_in(*out), bytes}, start, is_last_resort) ? done : set_aside;
  };
  DirectClearer& clearer = pool.direct_clearer();
  if ((clearer.keeps_blocks() || attempt(false) == set_aside) &&
      !clearer.persist([&] { return attempt(true); })) {
    store(out, 0);
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) observe_refusal(pool, bytes);
  return result;
}

template <typename Out, typename Forward>
CUresult allocate(Out* out, Bytes bytes, MemoryKind kind, unsigned host_flags, Forward forward) {
  const Admission admission = out != nullptr && bytes != 0 ? admit() : Admission();
  if (admission.context == nullptr) {
    if (admission.refusal == CUDA_SUCCESS) return allocate_in_driver(kind, forward);
    store(out, 0);
    return admission.refusal;
  }
  CudaPool* served = pool_to_serve(*admission.context, kind, host_flags);
  if (served == nullptr) return allocate_in_driver(kind, forward);
  CudaPool& pool = *served;
  if (is_left_to_the_driver(pool, bytes)) {
    if (pool.traits().migrates) make_way_for_managed_block(pool, bytes);
    DirectThreads::note(bytes);
    return allocate_directly(pool, out, bytes, forward);
  }
  Address address = 0;
  const CUresult result = serve(pool, bytes, kNoStream, address);
  store(out, address);
  return result;
}

[[gnu::flatten]] CUresult mem_alloc(Next<driver::cuMemAlloc_v2> next, CUdeviceptr* out, std::size_t bytes) {
  return allocate(out, bytes, MemoryKind::device, 0, [&] { return next(out, bytes); });
}

CUresult mem_alloc_pitch(Next<driver::cuMemAllocPitch_v2> next, CUdeviceptr* out, std::size_t* pitch,
                         std::size_t width, std::size_t height, unsigned element_size) {
  const auto forward = [&] { return next(out, pitch, width, height, element_size); };
  const bool valid =
      out != nullptr && pitch != nullptr && (element_size == 4 || element_size == 8 || element_size == 16);
  const Context* context = valid ? current_context() : nullptr;
  if (context == nullptr || width > context->device().capacity) return forward();
  const Bytes row = round_up(width, context->device().pitch_alignment);
  Bytes bytes = 0;
  if (__builtin_mul_overflow(row, height, &bytes)) return forward();
  *pitch = 0;
  const CUresult result = allocate(out, bytes, MemoryKind::device, 0, forward);
  if (*pitch == 0 && bytes != 0 && (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY))
    *pitch = row;
  return result;
}

[[gnu::flatten]] CUresult mem_host_alloc(Next<driver::cuMemHostAlloc> next, void** out, std::size_t bytes,
                                         unsigned flags) {
  constexpr unsigned kKnownFlags =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  const auto forward = [&] { return next(out, bytes, flags); };
  if ((flags & ~kKnownFlags) != 0) return forward();
  return allocate(out, bytes, MemoryKind::pinned, flags, forward);
}

[[gnu::flatten]] CUresult mem_alloc_host(Next<driver::cuMemAllocHost_v2> next, void** out,
                                         std::size_t bytes) {
  return allocate(out, bytes, MemoryKind::pinned, 0, [&] { return next(out, bytes); });
}

[[gnu::flatten]] CUresult mem_alloc_managed(Next<driver::cuMemAllocManaged> next, CUdeviceptr* out,
                                            std::size_t bytes, unsigned flags) {
  const auto forward = [&] { return next(out, bytes, flags); };
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return forward();
  return allocate(out, bytes, MemoryKind::managed, flags & CU_MEM_ATTACH_HOST, forward);
}

template <typename Forward>
CUresult free_block(Address address, MemoryKind kind, Forward forward) {
  const OpenFree open = open_free(address, kind);
  if (open.pool == nullptr) {
    if (address == 0 || kind == MemoryKind::pinned) return forward(address);
    // While cupool serves, it knows every other kind of block that this call can free.
    const Timing timing(Way::stream_ordered);
    const CUresult result = forward(address);
    if (result == CUDA_SUCCESS) timing.end(0);
    note_unpooled_free();
    return result;
  }
  if (!open.claim) return forward(kNowhere);
  if (open.claim.direct) {
    const CUresult result = free_direct(open, false, [&] { return forward(address); });
    // Beside other contexts, only a free of the program's can take managed segments with it.
    if (result == CUDA_SUCCESS && open.pool->traits().migrates) open.pool->allocator().trim(Urgency::in_free);
    return result;
  }
  const CUresult result = finish_synchronous_free(*open.pool, open.claim);
  if (result != CUDA_SUCCESS) return result;
  open.pool->clearing().start_if_due();
  note_freed(open, address, 0);
  return result;
}

[[gnu::flatten]] CUresult mem_free(Next<driver::cuMemFree_v2> next, CUdeviceptr pointer) {
  return free_block(pointer, MemoryKind::device, next);
}

[[gnu::flatten]] CUresult mem_free_host(Next<driver::cuMemFreeHost> next, void* pointer) {
  return free_block(as_address(pointer), MemoryKind::pinned,
                    [&](Address address) { return next(as_pointer(address)); });
}

CUresult mem_get_info(Next<driver::cuMemGetInfo_v2> next, std::size_t* free_bytes, std::size_t* total_bytes) {
  const CUresult result = next(free_bytes, total_bytes);
  CUdevice ordinal = 0;
  if (result != CUDA_SUCCESS || free_bytes == nullptr || settings().pool != PoolMode::on ||
      driver::cuCtxGetDevice(&ordinal) != CUDA_SUCCESS) {
    return result;
  }
  const Device* device = device_at(ordinal);
  if (device == nullptr) return result;
  PoolGroup& group = group_for(MemoryKind::device, *device);
  if (group.other_caches.empty_for_a_query() != 0) next(free_bytes, total_bytes);
  const Bytes obtainable = std::min<Bytes>(*free_bytes, group.reclaimer.budget().headroom());
  *free_bytes = std::min(obtainable + group.reclaimer.reclaimable(), device->capacity);
  return result;
}

}  // namespace

CUPOOL_MEMORY_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
