// Synchronous allocation and free. Arguments that the driver would reject go to it as they are.
#include "shim/hooks/retry.h"
#include "shim/hooks/serve.h"
#include "shim/interpose/define_hook.h"

namespace cupool {
namespace {

Address address_in(CUdeviceptr pointer) { return pointer; }
Address address_in(void* pointer) { return as_address(pointer); }
void store(CUdeviceptr* out, Address address) { *out = address; }
void store(void** out, Address address) { *out = as_pointer(address); }

template <typename Out, typename ChoosePool, typename Forward>
CUresult allocate(Out* out, Bytes bytes, ChoosePool choose_pool, Forward forward) {
  const Admission admission = out != nullptr && bytes != 0 ? admit() : Admission();
  if (admission.context == nullptr) {
    if (admission.refusal == CUDA_SUCCESS) return retry(forward);
    store(out, 0);
    return admission.refusal;
  }
  CudaPool& pool = choose_pool(*admission.context);
  if (settings().pool == PoolMode::observe) {
    const Nanoseconds start = monotonic_now();
    const CUresult result = forward();
    observe(pool, bytes, start, result, address_in(*out));
    return result;
  }
  Address address = 0;
  const CUresult result = serve(pool, bytes, kNoStream, address);
  store(out, address);
  return result;
}

CudaPool& device_pool_of(Context& context) { return context.device_pool(); }

CUresult mem_alloc(Next<driver::cuMemAlloc_v2> next, CUdeviceptr* out, std::size_t bytes) {
  return allocate(out, bytes, device_pool_of, [&] { return next(out, bytes); });
}

CUresult mem_alloc_pitch(Next<driver::cuMemAllocPitch_v2> next, CUdeviceptr* out, std::size_t* pitch,
                         std::size_t width, std::size_t height, unsigned element_size) {
  const auto forward = [&] { return next(out, pitch, width, height, element_size); };
  const bool valid =
      out != nullptr && pitch != nullptr && (element_size == 4 || element_size == 8 || element_size == 16);
  const Context* context = valid ? current_context() : nullptr;
  if (context == nullptr || width > context->device().budget.capacity()) return forward();
  const Bytes row = round_up(width, context->device().pitch_alignment);
  Bytes bytes = 0;
  if (__builtin_mul_overflow(row, height, &bytes)) return forward();
  *pitch = 0;
  const CUresult result = allocate(out, bytes, device_pool_of, forward);
  if (*pitch == 0 && bytes != 0 && (result == CUDA_SUCCESS || result == CUDA_ERROR_OUT_OF_MEMORY))
    *pitch = row;
  return result;
}

CUresult mem_host_alloc(Next<driver::cuMemHostAlloc> next, void** out, std::size_t bytes, unsigned flags) {
  constexpr unsigned kKnownFlags =
      CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
  const auto forward = [&] { return next(out, bytes, flags); };
  if ((flags & ~kKnownFlags) != 0) return forward();
  return allocate(
      out, bytes, [&](Context& context) -> CudaPool& { return context.pinned_pool(flags); }, forward);
}

CUresult mem_alloc_host(Next<driver::cuMemAllocHost_v2> next, void** out, std::size_t bytes) {
  const auto pool = [](Context& context) -> CudaPool& { return context.pinned_pool(0); };
  return allocate(out, bytes, pool, [&] { return next(out, bytes); });
}

template <typename Forward>
CUresult free_block(Address address, MemoryKind kind, Forward forward) {
  const OpenFree open = open_free(address, kind);
  if (open.pool == nullptr) return forward(address);
  if (!open.claim) return forward(kNowhere);
  if (open.claim.direct) return free_direct(open, [&] { return forward(address); });
  const CUresult result = open.pool->free(open.claim);
  if (result == CUDA_SUCCESS) note_freed(open, address, 0);
  return result;
}

CUresult mem_free(Next<driver::cuMemFree_v2> next, CUdeviceptr pointer) {
  return free_block(pointer, MemoryKind::device, next);
}

CUresult mem_free_host(Next<driver::cuMemFreeHost> next, void* pointer) {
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
  if (const Device* device = device_at(ordinal)) {
    const Budget& budget = device->budget;
    *free_bytes =
        std::min(std::min<Bytes>(*free_bytes, budget.headroom()) + budget.reclaimable(), budget.capacity());
  }
  return result;
}

}  // namespace

CUPOOL_MEMORY_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
