// Synchronous allocation and free. Arguments that the driver would reject go to it as they are.
//
// A hit crosses a dozen small functions, so the hooks are flattened, and what a hit does not need is
// noinline.
#include "shim/base/pages.h"
#include "shim/hooks/define_hook.h"
#include "shim/serve/allocate.h"
#include "shim/serve/free.h"

namespace cupool {
namespace {

void store(CUdeviceptr* out, Address address) { *out = address; }
void store(void** out, Address address) { *out = as_pointer(address); }

template <typename Out, typename Forward>
CUresult allocate_into(Out* out, Bytes bytes, MemoryKind kind, unsigned host_flags, Forward forward) {
  const auto by_driver = [&](Address& address) {
    const CUresult result = forward();
    if (result == CUDA_SUCCESS && out != nullptr) address = as_address(*out);
    return result;
  };
  const Served served = allocate(out != nullptr ? bytes : 0, kind, host_flags, std::cref(by_driver));
  if (served.address) store(out, *served.address);
  return served.result;
}

[[gnu::flatten]] CUresult mem_alloc(Next<driver::cuMemAlloc_v2> next, CUdeviceptr* out, std::size_t bytes) {
  return allocate_into(out, bytes, MemoryKind::device, 0, [&] { return next(out, bytes); });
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
  const CUresult result = allocate_into(out, bytes, MemoryKind::device, 0, forward);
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
  return allocate_into(out, bytes, MemoryKind::pinned, flags, forward);
}

[[gnu::flatten]] CUresult mem_alloc_host(Next<driver::cuMemAllocHost_v2> next, void** out,
                                         std::size_t bytes) {
  return allocate_into(out, bytes, MemoryKind::pinned, 0, [&] { return next(out, bytes); });
}

[[gnu::flatten]] CUresult mem_alloc_managed(Next<driver::cuMemAllocManaged> next, CUdeviceptr* out,
                                            std::size_t bytes, unsigned flags) {
  const auto forward = [&] { return next(out, bytes, flags); };
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return forward();
  return allocate_into(out, bytes, MemoryKind::managed, flags & CU_MEM_ATTACH_HOST, forward);
}

[[gnu::flatten]] CUresult mem_free(Next<driver::cuMemFree_v2> next, CUdeviceptr pointer) {
  return free_block(pointer, MemoryKind::device, std::cref(next));
}

[[gnu::flatten]] CUresult mem_free_host(Next<driver::cuMemFreeHost> next, void* pointer) {
  const auto forward = [&](Address address) { return next(as_pointer(address)); };
  return free_block(as_address(pointer), MemoryKind::pinned, std::cref(forward));
}

CUresult mem_get_info(Next<driver::cuMemGetInfo_v2> next, std::size_t* free_bytes, std::size_t* total_bytes) {
  const std::uint64_t returns_before = Broker::returns_so_far();
  const CUresult result = next(free_bytes, total_bytes);
  CUdevice ordinal = 0;
  if (result != CUDA_SUCCESS || free_bytes == nullptr || settings().pool != PoolMode::on ||
      driver::cuCtxGetDevice(&ordinal) != CUDA_SUCCESS) {
    return result;
  }
  const Device* device = device_at(ordinal);
  if (device == nullptr) return result;
  const auto ask_again = [&] { return next(free_bytes, total_bytes), *free_bytes; };
  *free_bytes = caches_of(*device).free_memory(*free_bytes, returns_before, std::cref(ask_again));
  return result;
}

}  // namespace

CUPOOL_MEMORY_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
