#include "shim/copy/eligibility.h"

#include <array>
#include <set>

#include "pool/base/held_locks.h"
#include "shim/interpose/array_formats.h"
#include "shim/memory/bounds.h"
#include "shim/memory/pools.h"
#include "shim/sync/captures.h"

namespace cupool {
namespace {

constinit Mutex mutex;
constinit std::set<Address>* registered = nullptr;

struct Place {
  unsigned type = 0;  // A CUmemorytype, or 0 for memory that the driver does not know.
  unsigned managed = 0;
  int device = 0;
  CUcontext context = nullptr;
  CUdeviceptr reservation = 0;
  unsigned access = 0;
};

std::optional<Place> place_of(Address address) {
  Place place;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_CONTEXT,
                        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS};
  std::array<void*, attributes.size()> values{&place.type,    &place.managed,     &place.device,
                                              &place.context, &place.reservation, &place.access};
  const CUresult result =
      driver::cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), address);
  return result == CUDA_SUCCESS ? std::optional(place) : std::nullopt;
}

// Asking for all of a place would add a tenth to a queued copy within the device, so the type comes first.
bool is_unknown_to_driver(Address address) {
  unsigned type = 0;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* value = &type;
  if (driver::cuPointerGetAttributes(1, &attribute, &value, address) != CUDA_SUCCESS || type != 0)
    return false;
  const std::optional<Place> place = place_of(address);
  return place && place->reservation == 0;
}

bool is_pageable(Range range) {
  if (range.base == 0 || !is_unknown_to_driver(range.base) ||
      !is_unknown_to_driver(range.base + range.size - 1))
    return false;
  const std::scoped_lock lock(mutex);
  if (registered == nullptr) return true;
  const auto next = registered->lower_bound(range.base);
  return next == registered->end() || *next >= range.base + range.size;
}

// Virtual-memory mappings and the driver's pools belong to a device, not to a context.
bool is_plain_device_memory(const Context& context, const Place& place) {
  return place.type == CU_MEMORYTYPE_DEVICE && place.managed == 0 &&
         place.device == context.device().ordinal &&
         (place.context == nullptr || place.context == context.handle()) &&
         place.access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
}

bool lies_in_one_allocation(const Context& context, Range range) {
  const std::optional<Place> first = place_of(range.base);
  if (!first || !is_plain_device_memory(context, *first)) return false;
  const Address end = range.base + range.size;
  if (CudaPool* pool = pool_holding(range.base)) {
    const std::optional<BlockInfo> block = pool->pool().describe(range.base);
    return block && end <= block->address + block->requested;
  }
  // One reservation may hold many mappings, end to end, each with rights of its own.
  for (Address at = range.base; at < end;) {
    CUdeviceptr base = 0;
    std::size_t size = 0;
    if (driver::cuMemGetAddressRange_v2(&base, &size, at) != CUDA_SUCCESS || base + size <= at) return false;
    const std::optional<Place> place = at == range.base ? first : place_of(at);
    if (!place || !is_plain_device_memory(context, *place) || place->reservation != first->reservation)
      return false;
    at = base + size;
  }
  return true;
}

bool may_be(const End& end, CUmemorytype type) {
  return end.type == type || end.type == CU_MEMORYTYPE_UNIFIED;
}

// Managed memory counts, wherever its pages are.
bool starts_on_device(const End& end) {
  if (end.type != CU_MEMORYTYPE_UNIFIED) return end.type != CU_MEMORYTYPE_HOST;
  if (const CudaPool* pool = pool_holding(end.side.base)) return !pool->traits().on_host;
  const Place place = place_of(end.side.base).value_or(Place());
  return place.type == CU_MEMORYTYPE_DEVICE || place.managed != 0;
}

bool is_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return capture_possible() || driver::cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

std::optional<ArrayShape> shape_of(CUarray array) {
  constexpr unsigned kPlainFlags =
      CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_CUBEMAP | CUDA_ARRAY3D_TEXTURE_GATHER;
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  if (array == nullptr || driver::cuArray3DGetDescriptor_v2(&shape, array) != CUDA_SUCCESS ||
      (shape.Flags & ~kPlainFlags) != 0 || !is_plain_format(shape.Format))
    return std::nullopt;
  const Bytes element_bytes = channel_bytes(shape.Format) * shape.NumChannels;
  return ArrayShape{
      element_bytes,
      {shape.Width * element_bytes, std::max<Bytes>(shape.Height, 1), std::max<Bytes>(shape.Depth, 1)}};
}

End end_in_array(CUarray array, Bytes x, Bytes y, Bytes z, Extent extent) {
  // A chunk holds a row of this size, so no element is cut in two.
  constexpr Bytes kWidestRow = 512 * kKiB;
  const std::optional<ArrayShape> shape = shape_of(array);
  const auto fits = [](Bytes start, Bytes length, Bytes whole) {
    return start < whole && length <= whole - start;
  };
  if (!shape || !fits(x, extent.width, shape->extent.width) ||
      !fits(y, extent.height, shape->extent.height) || !fits(z, extent.depth, shape->extent.depth) ||
      x % shape->element_bytes != 0 || extent.width % shape->element_bytes != 0 || extent.width > kWidestRow)
    return {CU_MEMORYTYPE_ARRAY, {}};
  Side side{0, shape->extent.width, shape->extent.height};
  side.base = side.at(x, y, z);
  return {CU_MEMORYTYPE_ARRAY, side, 0, array, shape->element_bytes};
}

bool starts_in_pageable_memory(const End& end) {
  return may_be(end, CU_MEMORYTYPE_HOST) && address_map.owner_of(end.side.base) == nullptr &&
         is_unknown_to_driver(end.side.base);
}

std::optional<PageableCall> pageable_call(const End& to, const End& from, Extent extent) {
  const bool upload = starts_in_pageable_memory(from);
  if (upload ? !starts_on_device(to) : !starts_in_pageable_memory(to) || !starts_on_device(from))
    return std::nullopt;
  return upload ? PageableCall{Direction::to_device, from, to, extent}
                : PageableCall{Direction::to_host, to, from, extent};
}

std::optional<Copy> plain_copy(Context& context, const PageableCall& call, CUstream stream) {
  const auto& [direction, host, device, extent] = call;
  CUcontext owner = nullptr;
  const bool is_plain_on_device =
      device.array != nullptr ||
      (may_be(device, CU_MEMORYTYPE_DEVICE) && lies_in_one_allocation(context, device.reach(extent)));
  if (!is_plain_on_device || !is_pageable(host.reach(extent)) || is_captured(stream) ||
      driver::cuStreamGetCtx(stream, &owner) != CUDA_SUCCESS || owner != context.handle())
    return std::nullopt;
  return Copy{direction, host.side, device.side, extent, device.array, device.element_bytes}.simplified();
}

bool overruns_pooled_block(const End& to, const End& from, Extent extent, CUstream stream) {
  const auto overruns = [&](const End& end) {
    return end.type != CU_MEMORYTYPE_ARRAY &&
           leaves_its_block(end.reach(extent), end.type != CU_MEMORYTYPE_DEVICE);
  };
  // Asking about the stream fails after a fault, where the driver's own error comes first.
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return extent.bytes() != 0 && (overruns(to) || overruns(from)) &&
         driver::cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS;
}

void note_registered(Address base) noexcept {
  try {
    const std::scoped_lock lock(mutex);
    if (registered == nullptr) registered = new std::set<Address>;
    registered->insert(base);
  } catch (const std::bad_alloc&) {
    return;  // A copy across it is then staged, which moves the same bytes.
  }
}

void note_unregistered(Address base) {
  const std::scoped_lock lock(mutex);
  if (registered != nullptr) registered->erase(base);
}

}  // namespace cupool
