// The default pools, arrays and virtual-memory allocations. The last two follow cuda.h, not a recording.
#include <cstring>

#include "tests/sim/model.h"

using namespace sim;

namespace {

// A pool of the program's own is the default one under another handle.
Device& device_of(CUmemoryPool pool) {
  return world().devices.at((reinterpret_cast<std::size_t>(pool) - 1) % world().devices.size());
}

void trim(Device& device, std::size_t keep) {
  MemoryPool& pool = device.pool;
  const std::size_t left = std::clamp(keep / kPage * kPage, pool.used, pool.reserved);
  device.used() -= pool.reserved - left;
  pool.reserved = left;
}

}  // namespace

bool sim::grow_pool(Device& device, std::size_t bytes) {
  MemoryPool& pool = device.pool;
  if (pool.used + bytes <= pool.reserved) return true;
  const std::size_t more = pool.used + bytes - pool.reserved;
  if (more > device.free_bytes()) return false;
  ++world().calls["pool growth"];
  device.used() += more;
  pool.reserved += more;
  pool.most_reserved = std::max(pool.most_reserved, pool.reserved);
  return true;
}

void sim::release_after_synchronization() {
  world().awaiting_synchronization.clear();
  for (Device& device : world().devices) trim(device, device.pool.threshold);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  *pool = handle_for<CUmemoryPool>(static_cast<unsigned>(device) + 1);
  return Call(__func__, kNothing).refusal();
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* /*properties*/) {
  *pool = handle_for<CUmemoryPool>(world().devices.size() + 1);
  return Call(__func__, kNothing).refusal();
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* out) {
  SIM_ENTER(kNothing);
  const MemoryPool& pool = device_of(handle).pool;
  const std::map<CUmemPool_attribute, std::size_t> values{
      {CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, pool.threshold},
      {CU_MEMPOOL_ATTR_USED_MEM_CURRENT, pool.used},
      {CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, pool.reserved},
      {CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, pool.most_reserved}};
  if (out == nullptr || !values.contains(attribute)) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(out, &values.at(attribute), sizeof(std::size_t));
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  SIM_ENTER(kNothing);
  MemoryPool& pool = device_of(handle).pool;
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
    std::memcpy(&pool.threshold, value, sizeof(std::size_t));
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) pool.most_reserved = pool.reserved;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t keep) {
  SIM_ENTER(kNothing);
  trim(device_of(pool), keep);
  return CUDA_SUCCESS;
}

// These take no memory.
CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* /*shape*/) {
  *array = handle_for<CUarray>(1);
  return Call(__func__, kContext).refusal();
}
CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* /*shape*/,
                                unsigned /*levels*/) {
  *array = handle_for<CUmipmappedArray>(1);
  return Call(__func__, kContext).refusal();
}
CUresult cuArrayDestroy(CUarray /*array*/) { return Call(__func__, kContext).refusal(); }
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t /*size*/,
                     const CUmemAllocationProp* /*properties*/, unsigned long long /*flags*/) {
  *handle = 1;
  return Call(__func__, kNothing).refusal();
}
CUresult cuMemRelease(CUmemGenericAllocationHandle /*handle*/) { return Call(__func__, kNothing).refusal(); }
