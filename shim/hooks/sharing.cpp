// Exports of a block. Its importer may outlive the free, so the block is reused only where the driver would.
#include "shim/base/log.h"
#include "shim/hooks/define_hook.h"
#include "shim/hooks/pointer_view.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/direct_blocks.h"
#include "shim/memory/ipc_handle.h"
#include "shim/serve/retry.h"

namespace cupool {
namespace {

void mark_exported(CudaPool& pool, Address block, const char* reason) {
  pool.pool().mark_exported(block);
  make_outside_locks([&pool, reason] { pool.context().require_real_waits(reason); });
}

CUresult ipc_get_mem_handle(Next<driver::cuIpcGetMemHandle> next, CUipcMemHandle* handle,
                            CUdeviceptr pointer) {
  const PointerView view(pointer);
  if (!view.block || !view.pool->traits().exportable || handle == nullptr) {
    const CUresult result = retry(next, handle, view.for_driver);
    if (result == CUDA_SUCCESS) note_direct_export(pointer);
    return result;
  }
  const BlockInfo& block = *view.block;
  const CUresult result = retry(next, handle, block.segment.base);
  if (result != CUDA_SUCCESS) return result;
  if (view.pool->pool().config().carve) narrow_ipc_handle(*handle, block);
  mark_exported(*view.pool, block.address, "memory was exported over IPC");
  return result;
}

// If the memory is another device's, the driver enables peer access to that device unasked.
CUresult ipc_open_mem_handle(Next<driver::cuIpcOpenMemHandle_v2> next, CUdeviceptr* out,
                             CUipcMemHandle handle, unsigned flags) {
  const CUresult result = retry(next, out, handle, flags);
  Context* importer = result == CUDA_SUCCESS ? current_context() : nullptr;
  int owner = 0;
  if (importer != nullptr &&
      driver::cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, *out) == CUDA_SUCCESS &&
      owner != importer->device().ordinal)
    note_access_to_device(*importer, owner);
  return result;
}

CUresult mem_get_handle_for_address_range(Next<driver::cuMemGetHandleForAddressRange> next, void* handle,
                                          CUdeviceptr pointer, std::size_t size, CUmemRangeHandleType type,
                                          unsigned long long flags) {
  // Libraries widen a range to host pages, so it may start in a hole or a neighbour. The driver takes it if
  // it meets an allocation in each of its own pages.
  std::vector<std::pair<CudaPool*, Address>> blocks;
  bool meets_only_a_hole = false;
  const Address end = pointer + std::min<Bytes>(size, ~pointer);
  for (Address at = pointer; at < end && !meets_only_a_hole;) {
    CudaPool* pool = pool_holding(at);
    std::size_t foreign_size = 0;
    CUdeviceptr base = 0;
    if (pool == nullptr && driver::cuMemGetAddressRange_v2(&base, &foreign_size, at) != CUDA_SUCCESS) break;
    Address covered = base + foreign_size;
    if (pool != nullptr) {
      const auto block = pool->pool().describe(at, std::min(end, round_up(at + 1, kPage)) - at);
      meets_only_a_hole = !block;
      if (block) blocks.emplace_back(pool, block->address);
      if (block) covered = block->address + block->requested;
    }
    at = round_up(std::max(covered, at + 1), kPage);
  }
  const CUresult result = retry(next, handle, meets_only_a_hole ? kNowhere : pointer, size, type, flags);
  if (result != CUDA_SUCCESS) return result;
  for (const auto& [pool, block] : blocks) mark_exported(*pool, block, "memory was exported as a dma-buf");
  note_direct_export(pointer);
  return result;
}

}  // namespace

CUPOOL_SHARING_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
