// Calls that act on a range of managed memory. The driver sees a segment, so the range is held to its block.
#include <cstring>

#include "shim/hooks/define_hook.h"
#include "shim/hooks/pointer_view.h"
#include "shim/hooks/submit.h"
#include "shim/managed/blocks.h"
#include "shim/memory/managed_hints.h"
#include "shim/sources/managed_source.h"

namespace cupool {
namespace {

// `block` is set only for a range that lies within one pooled managed block.
struct ManagedRange : PointerView {
  ManagedRange(Address pointer, Bytes bytes) : PointerView(pointer), range{pointer, bytes} {
    if (block && !pool->traits().migrates) block.reset();
    if (!block || bytes <= block->address + block->requested - pointer) return;
    block.reset();
    for_driver = kNowhere;
  }

  Range range;
};

CUmemLocation location_of(CUmemLocation location) { return location; }
CUmemLocation location_of(CUdevice device) {
  CUmemLocation location{};
  location.type = device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = std::max(device, 0);
  return location;
}

template <typename Function, typename Where>
CUresult mem_advise(Function next, CUdeviceptr pointer, std::size_t bytes, CUmem_advise advice, Where where) {
  const ManagedRange view(pointer, bytes);
  if (view.block) note_advice(*view.pool, *view.block, advice, location_of(where));
  note_programs_advice(pointer);
  return next(view.for_driver, bytes, advice, where);
}

void note_prefetched(const ManagedRange& view) {
  try {
    if (view.block) note_prefetch(*view.pool, *view.block, view.range);
    note_programs_prefetch(view.range);
  } catch (const std::bad_alloc&) {
    return;  // Queries then say that it was not.
  }
}

// Pages that were discarded take several times as long to touch as new ones, so the block is not reused. It
// goes back with its segment.
void note_discarded(const ManagedRange& view) {
  note_programs_advice(view.range.base);
  if (view.block && view.block->size >= kPage) view.pool->pool().mark_exported(view.block->address);
}

template <typename Function, typename... Rest>
CUresult mem_prefetch(Function next, CUdeviceptr pointer, std::size_t bytes, Rest... rest) {
  const ManagedRange view(pointer, bytes);
  const CUresult result = submit(next, view.for_driver, bytes, rest...);
  if (result == CUDA_SUCCESS) note_prefetched(view);
  return result;
}

template <typename Function, typename... Rest>
CUresult on_batch(void (*note)(const ManagedRange&), Function next, CUdeviceptr* pointers, std::size_t* sizes,
                  std::size_t count, Rest... rest) {
  if (pointers == nullptr || sizes == nullptr || count == 0) return next(pointers, sizes, count, rest...);
  std::vector<ManagedRange> views;
  std::vector<CUdeviceptr> for_driver;
  for (std::size_t at = 0; at < count; ++at)
    for_driver.push_back(views.emplace_back(pointers[at], sizes[at]).for_driver);
  const CUresult result = submit(next, for_driver.data(), sizes, count, rest...);
  if (result == CUDA_SUCCESS) std::ranges::for_each(views, note);
  return result;
}

template <typename... Args>
CUresult mem_prefetch_batch(Args... args) {
  return on_batch(note_prefetched, args...);
}

template <typename... Args>
CUresult mem_discard_batch(Args... args) {
  return on_batch(note_discarded, args...);
}

// The driver also remembers the prefetches of a block's earlier owners, and cupool's own.
void hide_others_prefetch(const ManagedRange& view, CUmem_range_attribute attribute, void* out) {
  const bool type = attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE;
  const bool place = attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION ||
                     attribute == CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID;
  if (!type && !place) return;
  if (view.block ? was_prefetched(*view.block, view.range) : !may_show_cupools_prefetch(view.range)) return;
  const int none = type ? int{CU_MEM_LOCATION_TYPE_INVALID} : int{CU_DEVICE_INVALID};
  std::memcpy(out, &none, sizeof(none));
}

CUresult mem_range_get_attribute(Next<driver::cuMemRangeGetAttribute> next, void* out, std::size_t out_size,
                                 CUmem_range_attribute attribute, CUdeviceptr pointer, std::size_t bytes) {
  const ManagedRange view(pointer, bytes);
  const CUresult result = next(out, out_size, attribute, view.for_driver, bytes);
  if (result == CUDA_SUCCESS) hide_others_prefetch(view, attribute, out);
  return result;
}

CUresult mem_range_get_attributes(Next<driver::cuMemRangeGetAttributes> next, void** outs,
                                  std::size_t* out_sizes, CUmem_range_attribute* attributes,
                                  std::size_t count, CUdeviceptr pointer, std::size_t bytes) {
  const ManagedRange view(pointer, bytes);
  const CUresult result = next(outs, out_sizes, attributes, count, view.for_driver, bytes);
  for (std::size_t at = 0; result == CUDA_SUCCESS && at < count; ++at)
    hide_others_prefetch(view, attributes[at], outs[at]);
  return result;
}

// The driver attaches only whole allocations. With concurrent access an attachment restricts no one, so the
// segment stands in for the block, which has the driver check the stream and the flags, and is then put back.
CUresult stream_attach_mem(Next<driver::cuStreamAttachMemAsync> next, CUstream stream, CUdeviceptr pointer,
                           std::size_t bytes, unsigned flags) {
  const ManagedRange view(pointer, bytes);
  if (!view.block) {
    const CUresult result = next(stream, view.for_driver, bytes, flags);
    if (result == CUDA_SUCCESS && flags != CU_MEM_ATTACH_GLOBAL) note_programs_attachment(pointer);
    return result;
  }
  const BlockInfo& block = *view.block;
  const Address segment = block.segment.base;
  // The same mistake, made with the segment, gets the same answer.
  const Bytes length = bytes == 0 || bytes == block.requested ? 0 : 1;
  const CUresult result = next(stream, segment + (pointer - block.address), length, flags);
  const unsigned usual = ManagedSource::attach_flags(view.pool->identity().host_flags);
  if (result == CUDA_SUCCESS && flags != usual) next(stream, segment, 0, usual);
  return result;
}

}  // namespace

CUPOOL_MANAGED_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
