// Pointer queries and sharing.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "tests/sim/model.h"

using namespace sim;

namespace {

// The size and the offset are where the driver has them.
struct Handle {
  std::uint64_t process;
  std::uint64_t mapping;
  std::uint64_t size;
  std::uint32_t pages;
  std::uint32_t offset;
  std::uint64_t file;
  std::uint64_t moved_offset;
  int device;
};

bool is_word_sized(CUpointer_attribute attribute) {
  constexpr std::array kWords{2, 6, 8, 9, 10, 13, 15, 16, 21};
  return std::ranges::count(kWords, attribute) != 0;
}

void put(void* out, CUpointer_attribute attribute, std::uint64_t value) {
  std::memcpy(out, &value, is_word_sized(attribute) ? 4 : 8);
}

std::uint64_t value_of(CUpointer_attribute attribute, CUdeviceptr address, CUdeviceptr base,
                       const Allocation& allocation) {
  const Mapping* mapping = allocation.mapping.get();
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return reinterpret_cast<std::uint64_t>(allocation.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return allocation.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return address;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return allocation.on_host() || allocation.kind == Kind::managed ? address : 0;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return allocation.kind == Kind::managed ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
      return allocation.sync_memops;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return allocation.id;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      // The flags of an import are the exporter's device.
      return allocation.kind == Kind::imported ? allocation.flags
                                               : static_cast<std::uint64_t>(allocation.context->device);
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
      return allocation.kind == Kind::device ? 1 : 0;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return base;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return allocation.size;
    case CU_POINTER_ATTRIBUTE_MAPPED:
      return 1;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
      return CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
      return mapping != nullptr ? mapping->size : allocation.size;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
      return mapping != nullptr ? reinterpret_cast<std::uint64_t>(mapping->base) : base;
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return mapping != nullptr ? mapping->id : allocation.id;
    default:
      return 0;
  }
}

// Moves the mapping's bytes into a file that another process can map.
void share(Mapping& mapping) {
  if (mapping.file >= 0) return;
  mapping.file = memfd_create("sim", MFD_CLOEXEC);
  if (write(mapping.file, mapping.base, mapping.size) != static_cast<ssize_t>(mapping.size)) std::abort();
  if (mmap(mapping.base, mapping.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, mapping.file, 0) ==
      MAP_FAILED)
    std::abort();
}

}  // namespace

#define SIM_ALLOCATION(address, otherwise)   \
  const auto found = allocation_at(address); \
  if (found == world().allocations.end()) return otherwise

CUresult cuPointerGetAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  SIM_ENTER(kNothing);
  SIM_ALLOCATION(address, CUDA_ERROR_INVALID_VALUE);
  put(out, attribute, value_of(attribute, address, found->first, found->second));
  const bool lacks_it = attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER &&
                        value_of(attribute, address, found->first, found->second) == 0;
  return lacks_it ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** outs,
                                CUdeviceptr address) {
  SIM_ENTER(kNothing);
  const auto found = allocation_at(address);
  for (unsigned at = 0; at < count; ++at) {
    const CUpointer_attribute attribute = attributes[at];
    if (found != world().allocations.end()) {
      put(outs[at], attribute, value_of(attribute, address, found->first, found->second));
    } else if (attribute != CU_POINTER_ATTRIBUTE_RANGE_START_ADDR &&
               attribute != CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
      const std::uint64_t otherwise =
          attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? static_cast<std::uint64_t>(-2) : 0;
      put(outs[at], attribute, attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER ? address : otherwise);
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void* value, CUpointer_attribute /*attribute*/, CUdeviceptr address) {
  SIM_ENTER(kNothing);
  SIM_ALLOCATION(address, CUDA_ERROR_INVALID_VALUE);
  found->second.sync_memops = *static_cast<const unsigned*>(value);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* size, CUdeviceptr address) {
  if (base != nullptr) *base = 0;
  if (size != nullptr) *size = 0;
  SIM_ENTER(kHealth);
  SIM_ALLOCATION(address, CUDA_ERROR_NOT_FOUND);
  if (base != nullptr) *base = found->first;
  if (size != nullptr) *size = found->second.size;
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned* flags, void* pointer) {
  SIM_ENTER(kHealth);
  SIM_ALLOCATION(reinterpret_cast<CUdeviceptr>(pointer), CUDA_ERROR_INVALID_VALUE);
  if (!found->second.on_host() && found->second.kind != Kind::managed) return CUDA_ERROR_INVALID_VALUE;
  *flags = (found->second.on_host() ? found->second.flags : 0) | CU_MEMHOSTALLOC_DEVICEMAP;
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* out, void* pointer, unsigned /*flags*/) {
  SIM_ENTER(kHealth);
  SIM_ALLOCATION(reinterpret_cast<CUdeviceptr>(pointer), CUDA_ERROR_INVALID_VALUE);
  if (!found->second.on_host()) return CUDA_ERROR_INVALID_VALUE;
  *out = reinterpret_cast<CUdeviceptr>(pointer);
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* out, CUdeviceptr address) {
  SIM_ENTER(kContext | kHealth);
  SIM_ALLOCATION(address, CUDA_ERROR_INVALID_VALUE);
  if (out == nullptr || found->second.kind != Kind::device) return CUDA_ERROR_INVALID_VALUE;
  Mapping& mapping = *found->second.mapping;
  share(mapping);
  Handle handle{static_cast<std::uint64_t>(getpid()),
                mapping.id,
                found->second.size,
                static_cast<std::uint32_t>(mapping.size / 4096),
                static_cast<std::uint32_t>(pointer_to(found->first) - mapping.base),
                static_cast<std::uint64_t>(mapping.file),
                0,
                found->second.context->device};
  if (setting("SIM_IPC_LAYOUT", 0) != 0) handle.moved_offset = std::exchange(handle.offset, 0);
  *out = {};
  std::memcpy(out, &handle, sizeof(handle));
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* out, CUipcMemHandle given, unsigned /*flags*/) {
  SIM_ENTER(kContext | kHealth);
  static std::size_t imported_bytes = 0;
  Handle handle{};
  std::memcpy(&handle, &given, sizeof(handle));
  if (handle.process == static_cast<std::uint64_t>(getpid())) return CUDA_ERROR_INVALID_CONTEXT;
  auto mapping = std::make_shared<Mapping>(std::size_t{handle.pages} * 4096, imported_bytes, false);
  const std::string path = "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  mapping->file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (mmap(mapping->base, mapping->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, mapping->file, 0) ==
      MAP_FAILED) {
    return CUDA_ERROR_MAP_FAILED;
  }
  *out = reinterpret_cast<CUdeviceptr>(mapping->base) +
         (setting("SIM_IPC_LAYOUT", 0) != 0 ? handle.moved_offset : handle.offset);
  world().allocations[*out] = {
      Kind::imported,    handle.size, current_owner(), static_cast<unsigned>(handle.device), 0,
      world().next_id++, mapping};
  return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  SIM_ENTER(kContext | kHealth);
  SIM_ALLOCATION(address, CUDA_ERROR_INVALID_VALUE);
  if (found->second.kind != Kind::imported) return CUDA_ERROR_INVALID_VALUE;
  world().allocations.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void* out, CUdeviceptr address, std::size_t size,
                                       CUmemRangeHandleType /*type*/, unsigned long long /*flags*/) {
  SIM_ENTER(kContext | kHealth);
  if (size == 0 || address % kHostPage != 0 || size % kHostPage != 0) return CUDA_ERROR_INVALID_VALUE;
  // The range must meet an allocation in each of the driver's pages.
  for (CUdeviceptr at = address; at < address + size; at = at / kPage * kPage + kPage) {
    const auto next = world().allocations.lower_bound(at);
    const CUdeviceptr end = std::min<CUdeviceptr>(address + size, at / kPage * kPage + kPage);
    if (allocation_at(at) == world().allocations.end() &&
        (next == world().allocations.end() || next->first >= end))
      return CUDA_ERROR_INVALID_VALUE;
  }
  *static_cast<int*>(out) = memfd_create("dma-buf", MFD_CLOEXEC);
  return CUDA_SUCCESS;
}
