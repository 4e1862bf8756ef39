// Exports of a block. An exported block is never reused, since its importer may outlive the free.
#include "shim/base/log.h"
#include "shim/hooks/pointer_view.h"
#include "shim/hooks/retry.h"
#include "shim/interpose/define_hook.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/ipc_handle.h"

namespace cupool {
namespace {

void mark_exported(const PointerView& view, const BlockInfo& block, const char* reason) {
  view.pool->pool().set_flag(block.address, kExported, true);
  view.pool->context().require_real_waits(reason);
}

CUresult ipc_get_mem_handle(Next<driver::cuIpcGetMemHandle> next, CUipcMemHandle* handle,
                            CUdeviceptr pointer) {
  const PointerView view(pointer);
  if (!view.block || !view.is_live(MemoryKind::device) || handle == nullptr)
    return retry(next, handle, view.for_driver);
  const BlockInfo& block = *view.block;
  const CUresult result = retry(next, handle, block.segment.base);
  if (result != CUDA_SUCCESS) return result;
  const CurrentContext owner(view.pool->context().handle());
  const bool narrowed = settings().carve && narrow_ipc_handle(*handle, block);
  if (!narrowed && block.size != block.segment.size) {
    *handle = {};
    static constinit WarnOnce warn;
    warn(
        "cannot export a pooled block: this driver's IPC handles have an unknown layout; set "
        "CUPOOL_CARVE=off");
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  mark_exported(view, block, "memory was exported over IPC");
  return result;
}

CUresult mem_get_handle_for_address_range(Next<driver::cuMemGetHandleForAddressRange> next, void* handle,
                                          CUdeviceptr pointer, std::size_t size, CUmemRangeHandleType type,
                                          unsigned long long flags) {
  // A range may run on through neighbouring allocations, and is checked against their whole pages.
  std::vector<PointerView> views;
  for (Address at = pointer; at - pointer < size && (views.empty() || views.back().block);) {
    const PointerView& view = views.emplace_back(at);
    if (view.block) at = round_up(view.block->address + view.block->requested, kPage);
  }
  const bool reaches_freed = !views.empty() && views.back().pool != nullptr && !views.back().block;
  const CUresult result = retry(next, handle, reaches_freed ? kNowhere : pointer, size, type, flags);
  for (const PointerView& view : views) {
    if (result == CUDA_SUCCESS && view.block)
      mark_exported(view, *view.block, "memory was exported as a dma-buf");
  }
  return result;
}

}  // namespace

CUPOOL_SHARING_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
