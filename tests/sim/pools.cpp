// The default pools, arrays and virtual-memory allocations. The last two follow cuda.h, not a recording.
#include <sys/mman.h>

#include <cstring>

#include "tests/sim/model.h"

using namespace sim;

namespace {

// The handles below this are those of the devices' pools.
constexpr std::size_t kPinnedHandle = 100;

// A pool, and the count of used bytes that its pieces add to.
struct Located {
  MemoryPool& pool;
  std::size_t& used;
};

Located locate(CUmemoryPool handle) {
  const auto number = reinterpret_cast<std::size_t>(handle);
  if (number == kPinnedHandle) return {world().pinned_pool, world().pinned_used};
  // A pool of the program's own is the default one under another handle.
  Device& device =
      handle == nullptr ? current_device() : world().devices.at((number - 1) % world().devices.size());
  return {device.pool, device.used()};
}

constexpr std::size_t kPiece = MemoryPool::kPiece;

bool is_in_use(const MemoryPool& pool, std::size_t piece) {
  const auto after = pool.blocks.lower_bound((piece + 1) * kPiece);
  return after != pool.blocks.begin() && std::prev(after)->first + std::prev(after)->second > piece * kPiece;
}

// A forked child shares the pinned pages that it was born with.
void map_new_pages(const MemoryPool& pool, std::size_t piece) {
  const int sharing = pool.is_pinned ? MAP_SHARED : MAP_PRIVATE;
  if (mmap(pool.addresses + piece * kPiece, kPiece, PROT_READ | PROT_WRITE,
           sharing | MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED)
    std::abort();
}

void trim(Located located, std::size_t keep) {
  MemoryPool& pool = located.pool;
  for (const std::size_t piece : std::vector(pool.pieces.rbegin(), pool.pieces.rend())) {
    if (pool.reserved() <= keep || is_in_use(pool, piece)) continue;
    pool.pieces.erase(piece);
    map_new_pages(pool, piece);
    located.used -= kPiece;
  }
}

}  // namespace

std::shared_ptr<Mapping> sim::take_from_pool(CUmemoryPool handle, std::size_t requested) {
  const auto [pool, used] = locate(handle);
  // A block takes whole units, but the pool's use counts only the bytes that were asked for.
  const std::size_t bytes = round_up(requested, 512);
  const std::size_t span = 4 * world().capacity;
  if (pool.addresses == nullptr)
    pool.addresses = static_cast<char*>(
        mmap(nullptr, span, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::size_t offset = 0;
  for (const auto& [start, size] : pool.blocks) {
    if (offset + bytes <= start) break;
    offset = start + size;
  }
  std::set<std::size_t> missing;
  for (std::size_t piece = offset / kPiece; piece * kPiece < offset + bytes; ++piece) {
    if (!pool.pieces.contains(piece)) missing.insert(piece);
  }
  if (offset + bytes > span || missing.size() * kPiece > world().capacity - std::min(world().capacity, used))
    return nullptr;
  if (!missing.empty()) ++world().calls["pool growth"];
  for (const std::size_t piece : missing) map_new_pages(pool, piece);
  used += missing.size() * kPiece;
  pool.pieces.merge(missing);
  pool.blocks[offset] = bytes;
  auto mapping = std::make_shared<Mapping>(pool, pool.addresses + offset, requested);
  pool.most_used = std::max(pool.most_used, pool.used);
  pool.most_reserved = std::max(pool.most_reserved, pool.reserved());
  return mapping;
}

void sim::release_after_synchronization() {
  world().awaiting_synchronization.clear();
  trim({world().pinned_pool, world().pinned_used}, world().pinned_pool.threshold);
  for (Device& device : world().devices) trim({device.pool, device.used()}, device.pool.threshold);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice device) {
  *pool = handle_for<CUmemoryPool>(static_cast<unsigned>(device) + 1);
  return Call(__func__, kNothing).refusal();
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
  return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool* pool, CUmemLocation* location, CUmemAllocationType type) {
  if (type != CU_MEM_ALLOCATION_TYPE_PINNED) return CUDA_ERROR_NOT_SUPPORTED;
  if (location->type == CU_MEM_LOCATION_TYPE_DEVICE) return cuDeviceGetDefaultMemPool(pool, location->id);
  *pool = handle_for<CUmemoryPool>(kPinnedHandle);
  return Call(__func__, kNothing).refusal();
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* /*properties*/) {
  *pool = handle_for<CUmemoryPool>(world().devices.size() + 1);
  return Call(__func__, kNothing).refusal();
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* out) {
  SIM_ENTER(kNothing);
  const MemoryPool& pool = locate(handle).pool;
  const std::map<CUmemPool_attribute, std::size_t> values{
      {CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, pool.threshold},
      {CU_MEMPOOL_ATTR_USED_MEM_CURRENT, pool.used},
      {CU_MEMPOOL_ATTR_USED_MEM_HIGH, pool.most_used},
      {CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, pool.reserved()},
      {CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, pool.most_reserved}};
  if (out == nullptr || !values.contains(attribute)) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(out, &values.at(attribute), sizeof(std::size_t));
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  SIM_ENTER(kNothing);
  MemoryPool& pool = locate(handle).pool;
  if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
    std::memcpy(&pool.threshold, value, sizeof(std::size_t));
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH) pool.most_reserved = pool.reserved();
  if (attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH) pool.most_used = pool.used;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t keep) {
  SIM_ENTER(kNothing);
  trim(locate(pool), keep);
  return CUDA_SUCCESS;
}

// These arrays take no memory. copies.cpp has those that hold bytes.
CUresult cuArrayCreate(CUarray* array, const CUDA_ARRAY_DESCRIPTOR* /*shape*/) {
  *array = handle_for<CUarray>(1);
  return Call(__func__, kContext).refusal();
}
CUresult cuMipmappedArrayCreate(CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* /*shape*/,
                                unsigned /*levels*/) {
  *array = handle_for<CUmipmappedArray>(1);
  return Call(__func__, kContext).refusal();
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp* /*properties*/, unsigned long long /*flags*/) {
  SIM_ENTER(kNothing);
  Device& device = world().devices.front();
  if (size > device.free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto memory = std::make_shared<Mapping>(size, device.used(), false);
  world().physical_memory[*handle = memory->id] = memory;
  return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  SIM_ENTER(kNothing);
  return world().physical_memory.erase(handle) != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
