// Advice, prefetches and attachment of managed memory.
#include <cstring>

#include "tests/sim/model.h"

using namespace sim;

namespace {

// Empty unless the range lies in one managed allocation.
std::vector<PageHints*> pages_of(CUdeviceptr address, std::size_t size) {
  std::vector<PageHints*> pages;
  if (size == 0 || size > world().capacity || !is_allocated(address, size)) return pages;
  const Allocation& allocation = allocation_at(address)->second;
  if (allocation.kind != Kind::managed) return pages;
  for (CUdeviceptr page = address / kHostPage; page * kHostPage < address + size; ++page)
    pages.push_back(&allocation.mapping->hints[page]);
  return pages;
}

int place_of(CUmemLocation location) {
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : CU_DEVICE_CPU;
}

int type_of(int place) {
  if (place == CU_DEVICE_INVALID) return CU_MEM_LOCATION_TYPE_INVALID;
  return place == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
}

int value_of(const PageHints& page, CUmem_range_attribute attribute) {
  switch (attribute) {
    case CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY:
      return page.read_mostly ? 1 : 0;
    case CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY:
      return page.accessed_by.empty() ? CU_DEVICE_INVALID : *page.accessed_by.rbegin();
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE:
      return type_of(page.preferred);
    case CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE:
      return type_of(page.last_prefetch);
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION:
    case CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID:
      return page.preferred;
    default:
      return page.last_prefetch;
  }
}

}  // namespace

#define SIM_PAGES(address, size)              \
  const auto pages = pages_of(address, size); \
  if (pages.empty()) return CUDA_ERROR_INVALID_VALUE

CUresult cuMemAdvise(CUdeviceptr address, std::size_t size, CUmem_advise advice, CUmemLocation location) {
  SIM_ENTER(kHealth);
  SIM_PAGES(address, size);
  for (PageHints* page : pages) {
    if (advice == CU_MEM_ADVISE_SET_READ_MOSTLY) page->read_mostly = true;
    if (advice == CU_MEM_ADVISE_UNSET_READ_MOSTLY) page->read_mostly = false;
    if (advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION) page->preferred = place_of(location);
    if (advice == CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION) page->preferred = CU_DEVICE_INVALID;
    if (advice == CU_MEM_ADVISE_SET_ACCESSED_BY) page->accessed_by.insert(place_of(location));
    if (advice == CU_MEM_ADVISE_UNSET_ACCESSED_BY) page->accessed_by.erase(place_of(location));
  }
  return CUDA_SUCCESS;
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, std::size_t size, CUmemLocation location, unsigned /*flags*/,
                            CUstream /*stream*/) {
  SIM_ENTER(kContext | kHealth);
  SIM_PAGES(address, size);
  for (PageHints* page : pages) page->last_prefetch = place_of(location);
  allocation_at(address)->second.mapping->has_managed_pages = true;
  move_pages(address, size, place_of(location) != CU_DEVICE_CPU);
  world().calls["prefetched MiB"] += static_cast<long>(size >> 20);
  return CUDA_SUCCESS;
}

// NOLINTBEGIN(readability-non-const-parameter): the driver's signatures.
CUresult cuMemPrefetchBatchAsync(CUdeviceptr* addresses, std::size_t* sizes, std::size_t count,
                                 CUmemLocation* locations, std::size_t* /*firsts*/,
                                 std::size_t /*location_count*/, unsigned long long /*flags*/,
                                 CUstream stream) {
  CUresult result = CUDA_SUCCESS;
  for (std::size_t at = 0; at < count && result == CUDA_SUCCESS; ++at)
    result = cuMemPrefetchAsync(addresses[at], sizes[at], *locations, 0, stream);
  return result;
}

CUresult cuMemDiscardBatchAsync(CUdeviceptr* addresses, std::size_t* sizes, std::size_t count,
                                unsigned long long /*flags*/, CUstream /*stream*/) {
  SIM_ENTER(kContext | kHealth);
  for (std::size_t at = 0; at < count; ++at) {
    SIM_PAGES(addresses[at], sizes[at]);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemRangeGetAttributes(void** outs, std::size_t* sizes, CUmem_range_attribute* attributes,
                                 std::size_t count, CUdeviceptr address, std::size_t size) {
  CUresult result = CUDA_SUCCESS;
  for (std::size_t at = 0; at < count && result == CUDA_SUCCESS; ++at)
    result = cuMemRangeGetAttribute(outs[at], sizes[at], attributes[at], address, size);
  return result;
}
// NOLINTEND(readability-non-const-parameter)

CUresult cuMemRangeGetAttribute(void* out, std::size_t /*out_size*/, CUmem_range_attribute attribute,
                                CUdeviceptr address, std::size_t size) {
  SIM_ENTER(kHealth);
  SIM_PAGES(address, size);
  int value = value_of(*pages.front(), attribute);
  if (std::ranges::any_of(pages, [&](const PageHints* page) { return value_of(*page, attribute) != value; }))
    value = value_of({}, attribute);
  std::memcpy(out, &value, sizeof(value));
  return CUDA_SUCCESS;
}

CUresult cuStreamAttachMemAsync(CUstream stream, CUdeviceptr address, std::size_t size, unsigned flags) {
  SIM_ENTER(kContext | kHealth);
  const auto found = world().allocations.find(address);
  const bool whole = found != world().allocations.end() && found->second.kind == Kind::managed &&
                     (size == 0 || size == found->second.size);
  const bool allowed = flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST ||
                       (flags == CU_MEM_ATTACH_SINGLE && stream != nullptr);
  if (!whole || !allowed) return CUDA_ERROR_INVALID_VALUE;
  // Counts the allocations that are attached otherwise than globally.
  world().calls["attached"] +=
      static_cast<long>(flags != CU_MEM_ATTACH_GLOBAL) -
      static_cast<long>(std::exchange(found->second.flags, flags) != CU_MEM_ATTACH_GLOBAL);
  return CUDA_SUCCESS;
}
