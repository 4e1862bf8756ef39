#include "shim/memory/sync_memops.h"

#include <map>

#include "pool/base/held_locks.h"
#include "shim/interpose/driver.h"
#include "shim/sources/address_map.h"

namespace cupool {
namespace {

struct Flagged {
  Range segment;
  const CudaPool* pool = nullptr;
  std::uint64_t serial = 0;
};

constinit Mutex mutex;
constinit std::map<Address, Flagged>* flagged_blocks = nullptr;

// The driver gives new managed memory the flag, and no other kind.
bool usual_for(const CudaPool& pool) { return pool.traits().migrates; }

CUresult set_in_driver(Address address, unsigned value) {
  return driver::cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
}

void drop(Address block, std::uint64_t serial) {
  const auto found = flagged_blocks->find(block);
  if (found == flagged_blocks->end() || found->second.serial != serial) return;
  const auto [segment, pool, unused] = found->second;
  flagged_blocks->erase(found);
  // The free may have given the segment back, and the address may be someone else's by now.
  if (address_map.owner_of(segment.base) != pool) return;
  const auto neighbour = flagged_blocks->lower_bound(segment.base);
  if (neighbour == flagged_blocks->end() || neighbour->first >= segment.base + segment.size)
    set_in_driver(segment.base, 0);
}

}  // namespace

CUresult set_sync_memops(CudaPool& pool, const BlockInfo& block, bool on) {
  const std::scoped_lock lock(mutex);
  if (flagged_blocks == nullptr) flagged_blocks = new std::map<Address, Flagged>;
  const bool unusual = on != usual_for(pool);
  if (on && unusual) {
    if (const CUresult result = set_in_driver(block.address, 1); result != CUDA_SUCCESS) return result;
    (*flagged_blocks)[block.address] = {block.segment, &pool, block.serial};
  } else {
    drop(block.address, block.serial);
  }
  pool.pool().set_flag(block.address, kSyncMemops, unusual);
  return CUDA_SUCCESS;
}

bool sync_memops_of(const CudaPool& pool, const BlockInfo& block) {
  return usual_for(pool) != ((block.flags & kSyncMemops) != 0);
}

void drop_sync_memops(Address block, std::uint64_t serial) {
  const std::scoped_lock lock(mutex);
  drop(block, serial);
}

void forget_sync_memops(const CudaPool& pool) {
  const std::scoped_lock lock(mutex);
  if (flagged_blocks != nullptr)
    std::erase_if(*flagged_blocks, [&](const auto& entry) { return entry.second.pool == &pool; });
}

}  // namespace cupool
