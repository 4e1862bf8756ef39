// Pointer queries: the driver answers for the segment, and what differs for the block is corrected.
#include <cstring>

#include "shim/base/pages.h"
#include "shim/copy/eligibility.h"
#include "shim/hooks/define_hook.h"
#include "shim/hooks/pointer_view.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/sync_memops.h"
#include "shim/serve/retry.h"
#include "shim/sources/host_pages.h"

namespace cupool {
namespace {

// Far above the driver's own ids, which count up from 1. Serial numbers are unique within a kind.
std::uint64_t buffer_id(const BlockInfo& block, MemoryKind kind) {
  return (std::uint64_t{1} << 62) + kMemoryKinds.size() * block.serial + index_of(kind);
}

template <typename Value>
void put(void* out, Value value) {
  std::memcpy(out, &value, sizeof(value));
}

// Only the driver's own free tells a network card or a storage driver to stop writing to a block, so it is
// treated as an exported one.
void note_rdma(CudaPool& pool, const BlockInfo& block) {
  pool.context().require_real_waits("memory was registered for RDMA");
  if (!pool.traits().migrates && (block.flags & kExported) == 0) pool.pool().mark_exported(block.address);
}

// Communication libraries set this before they register memory.
CUresult note_sync_memops(CudaPool& pool, const BlockInfo& block, bool on) {
  if (on) note_rdma(pool, block);
  return set_sync_memops(pool, block, on);
}

// One that has set the flag on the whole context still asks what a block is before it registers it.
void note_identity_query(CudaPool& pool, const BlockInfo& block) {
  if (pool.context().set_up_for_rdma() && pool.traits().exportable) note_rdma(pool, block);
}

void correct_for_block(CUpointer_attribute attribute, void* out, const BlockInfo& block, CudaPool& pool) {
  const bool stream_ordered = (block.flags & kStreamOrdered) != 0;
  const bool large = block.size >= kPage;
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR || attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID)
    note_identity_query(pool, block);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return put(out, block.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return put(out, block.requested);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return put(out, buffer_id(block, pool.identity().kind));
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return put(out, sync_memops_of(pool, block) ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return put(out, block.address / kPage * kPage);
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return put(out, large ? round_up(block.requested, kPage) : kPage);
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      // Small blocks share their page's id in the driver too.
      if (large) put(out, buffer_id(block, pool.identity().kind));
      return;
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
      // The driver turns SYNC_MEMOPS on with this query.
      note_sync_memops(pool, block, true);
      return;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      if (stream_ordered) put(out, 0U);
      return;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
      if (stream_ordered)
        driver::cuDeviceGetDefaultMemPool(static_cast<CUmemoryPool*>(out), pool.identity().device);
      return;
    default:
      return;
  }
}

CUresult pointer_get_attribute(Next<driver::cuPointerGetAttribute> next, void* out,
                               CUpointer_attribute attribute, CUdeviceptr pointer) {
  const PointerView view(pointer);
  const CUresult result = next(out, attribute, view.for_driver);
  if (result == CUDA_SUCCESS && view.block) correct_for_block(attribute, out, *view.block, *view.pool);
  return result;
}

CUresult pointer_get_attributes(Next<driver::cuPointerGetAttributes> next, unsigned count,
                                CUpointer_attribute* attributes, void** outs, CUdeviceptr pointer) {
  const PointerView view(pointer);
  const CUresult result = next(count, attributes, outs, view.for_driver);
  for (unsigned at = 0; result == CUDA_SUCCESS && view.pool != nullptr && at < count; ++at) {
    if (outs[at] == nullptr) continue;
    if (view.block) correct_for_block(attributes[at], outs[at], *view.block, *view.pool);
    // The driver takes unknown memory for pageable memory, and gives the pointer back.
    if (!view.block && attributes[at] == CU_POINTER_ATTRIBUTE_HOST_POINTER) put(outs[at], pointer);
  }
  return result;
}

CUresult pointer_set_attribute(Next<driver::cuPointerSetAttribute> next, const void* value,
                               CUpointer_attribute attribute, CUdeviceptr pointer) {
  const PointerView view(pointer);
  if (!view.block || value == nullptr || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) {
    return next(value, attribute, view.for_driver);
  }
  unsigned on = 0;
  std::memcpy(&on, value, sizeof(on));
  return note_sync_memops(*view.pool, *view.block, on != 0);
}

CUresult mem_get_address_range(Next<driver::cuMemGetAddressRange_v2> next, CUdeviceptr* base,
                               std::size_t* size, CUdeviceptr pointer) {
  const PointerView view(pointer);
  const CUresult result = next(base, size, view.for_driver);
  if (result != CUDA_SUCCESS || !view.block) return result;
  note_identity_query(*view.pool, *view.block);
  if (base != nullptr) *base = view.block->address;
  if (size != nullptr) *size = view.block->requested;
  return result;
}

CUresult mem_host_get_flags(Next<driver::cuMemHostGetFlags> next, unsigned* flags, void* pointer) {
  const PointerView view(as_address(pointer));
  const CUresult result = next(flags, as_pointer(view.for_driver));
  // A segment that cupool has registered is always portable.
  if (result == CUDA_SUCCESS && view.block && view.pool->traits().on_host)
    *flags &= view.pool->identity().host_flags | CU_MEMHOSTALLOC_DEVICEMAP;
  return result;
}

CUresult mem_host_get_device_pointer(Next<driver::cuMemHostGetDevicePointer_v2> next, CUdeviceptr* out,
                                     void* pointer, unsigned flags) {
  return next(out, as_pointer(PointerView(as_address(pointer)).for_driver), flags);
}

// The driver would answer for the segment, which may even be memory that cupool has registered.
std::optional<CUresult> refusal_for_pinned(const void* pointer, CUresult if_freed) {
  const PointerView view(as_address(pointer));
  if (view.pool == nullptr || !view.pool->traits().on_host) return std::nullopt;
  if (const CUresult verdict = driver_verdict(); verdict != CUDA_SUCCESS) return verdict;
  return view.block ? CUDA_ERROR_INVALID_VALUE : if_freed;
}

void prepare_registration(Range range, unsigned flags) {
  constexpr unsigned kFlagsOfPlainMemory = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  if (settings().pool != PoolMode::on || (flags & ~kFlagsOfPlainMemory) != 0 || !is_worth_faulting_in(range))
    return;
  if (const Context* context = context_to_serve())
    fault_in(range, identity_for(*context, MemoryKind::pinned).numa_node);
}

CUresult mem_host_register(Next<driver::cuMemHostRegister_v2> next, void* pointer, std::size_t bytes,
                           unsigned flags) {
  const std::optional<CUresult> refusal = refusal_for_pinned(pointer, CUDA_ERROR_INVALID_VALUE);
  const CUresult result = refusal ? *refusal : obtain_unpooled(Way::host_registration, bytes, [&] {
    prepare_registration({as_address(pointer), bytes}, flags);
    return retry_for({.on_host = true}, next, pointer, bytes, flags);
  });
  if (result == CUDA_SUCCESS) note_registered(as_address(pointer));
  return result;
}

CUresult mem_host_unregister(Next<driver::cuMemHostUnregister> next, void* pointer) {
  const std::optional<CUresult> refusal = refusal_for_pinned(pointer, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  const CUresult result =
      refusal ? *refusal : counted(Way::host_registration, 0, [&] { return next(pointer); });
  if (result == CUDA_SUCCESS) note_unregistered(as_address(pointer));
  return result;
}

}  // namespace

CUPOOL_POINTER_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
