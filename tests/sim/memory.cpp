// Allocation and free.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/sim/model.h"

using namespace sim;

namespace {

constexpr std::size_t kHostCapacity = std::size_t{16} << 30;

// Pinned pages are in memory. Older headers lack the name MADV_POPULATE_READ.
void pin(void* start, std::size_t size) { madvise(start, size, 22); }

void take_time(const Mapping& mapping, Kind kind) {
  static const bool slow = setting("SIM_LATENCY", 0) != 0;
  const std::chrono::microseconds length(kind == Kind::pinned ? 300 * (mapping.size >> 20) : 40);
  for (const auto end = std::chrono::steady_clock::now() + length;
       slow && std::chrono::steady_clock::now() < end;) {
  }
}

// Pinned blocks share a page whether they are portable or not.
unsigned page_flags(Kind kind, unsigned flags) {
  return kind == Kind::pinned ? flags & ~unsigned{CU_MEMHOSTALLOC_PORTABLE} : flags;
}

void leave_hole(const Allocation& allocation, CUdeviceptr address) {
  if (allocation.size >= kPage || allocation.kind == Kind::stream_ordered) return;
  world().holes.insert({{allocation.context, allocation.kind, page_flags(allocation.kind, allocation.flags),
                         round_up(allocation.size, 512)},
                        {allocation.mapping, address}});
}

CUresult remove_after_wait(Call& call, Allocations::iterator found) {
  const auto [address, allocation] = *found;
  ++world().frees_waiting;
  const bool unregisters_at_once = allocation.kind == Kind::registered && setting("SIM_COHERENT", 0) != 0;
  const CUresult result = allocation.kind == Kind::stream_ordered || unregisters_at_once
                              ? CUDA_SUCCESS
                              : call.wait_for(allocation.context);
  // Other devices can reach managed memory. No recording shows whether they are waited for; the worse is
  // assumed.
  for (std::size_t at = 0; allocation.kind == Kind::managed && at < world().devices.size(); ++at) {
    if (std::cmp_not_equal(at, allocation.context->device)) call.wait_for(&world().devices[at].primary);
  }
  --world().frees_waiting;
  if (result == CUDA_SUCCESS) world().allocations.erase(address);
  if (result == CUDA_SUCCESS && allocation.mapping != nullptr) {
    leave_hole(allocation, address);
    auto& hints = allocation.mapping->hints;
    hints.erase(hints.lower_bound(address / kHostPage),
                hints.lower_bound((address + allocation.size) / kHostPage));
  }
  if (allocation.mapping.use_count() == 1) take_time(*allocation.mapping, allocation.kind);
  return result;
}

CUresult free_now(Call& call, CUdeviceptr address, bool on_host) {
  if (address == 0) return CUDA_SUCCESS;
  const auto found = world().allocations.find(address);
  if (found == world().allocations.end() || found->second.on_host() != on_host ||
      found->second.kind == Kind::registered) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return remove_after_wait(call, found);
}

CUresult allocate_pinned(const char* name, void** out, std::size_t size, unsigned flags) {
  if (out != nullptr) *out = nullptr;
  const Call call(name, kAllocating);
  if (call.refusal() != CUDA_SUCCESS) return call.refusal();
  if (out == nullptr || flags > 7) return CUDA_ERROR_INVALID_VALUE;
  CUdeviceptr address = 0;
  const CUresult result = size == 0 ? CUDA_SUCCESS : allocate(Kind::pinned, size, flags, &address);
  *out = pointer_to(address);
  return result;
}

CUresult allocate_on_device(const char* name, Kind kind, CUdeviceptr* out, std::size_t size,
                            unsigned flags = 0, CUmemoryPool pool = nullptr) {
  if (out != nullptr) *out = 0;
  const Call call(name, kAllocating);
  if (call.refusal() != CUDA_SUCCESS) return call.refusal();
  return out == nullptr || size == 0 ? CUDA_ERROR_INVALID_VALUE : allocate(kind, size, flags, out, pool);
}

}  // namespace

Mapping::Mapping(std::size_t bytes, std::size_t& used_bytes, bool shared)
    : size(bytes), used(used_bytes), id(world().next_id++) {
  char* area =
      static_cast<char*>(mmap(nullptr, size + kPage, PROT_READ | PROT_WRITE,
                              (shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  base = pointer_to(round_up(reinterpret_cast<CUdeviceptr>(area), kPage));
  if (base != area) munmap(area, static_cast<std::size_t>(base - area));
  munmap(base + size, kPage - static_cast<std::size_t>(base - area));
  used += size;
}

Mapping::Mapping(MemoryPool& its_pool, char* start, std::size_t bytes)
    : base(start), size(bytes), used(its_pool.used), id(world().next_id++), pool(&its_pool) {
  used += size;
}

Mapping::~Mapping() {
  if (pool != nullptr) pool->blocks.erase(static_cast<std::size_t>(base - pool->addresses));
  if (pool == nullptr) munmap(base, size);
  if (has_managed_pages) move_pages(reinterpret_cast<CUdeviceptr>(base), size, false);
  if (file >= 0) close(file);
  used -= size;
}

std::size_t Device::free_bytes() { return world().capacity - std::min(world().capacity, used()); }

Allocations::iterator sim::allocation_at(CUdeviceptr address) {
  auto after = world().allocations.upper_bound(address);
  if (after == world().allocations.begin()) return world().allocations.end();
  --after;
  return address - after->first < after->second.size ? after : world().allocations.end();
}

CUresult sim::allocate(Kind kind, std::size_t size, unsigned flags, CUdeviceptr* out, CUmemoryPool pool) {
  Context* context = current_owner();
  Device& device = current_device();
  std::size_t& used = kind == Kind::pinned ? world().pinned_used : device.used();
  const std::size_t capacity =
      kind == Kind::pinned || kind == Kind::managed ? kHostCapacity : world().capacity;
  if (size > capacity) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto add = [&](CUdeviceptr address, const std::shared_ptr<Mapping>& mapping) {
    const unsigned sync_memops = kind == Kind::managed ? 1 : 0;
    if (kind == Kind::pinned)
      flags = page_flags(kind, flags) | (mapping->portable ? CU_MEMHOSTALLOC_PORTABLE : 0U);
    world().allocations[*out = address] = {kind,   size, context, flags, sync_memops, world().next_id++,
                                           mapping};
    return CUDA_SUCCESS;
  };
  if (kind == Kind::stream_ordered) {
    const std::shared_ptr<Mapping> block = take_from_pool(pool, size);
    return block != nullptr ? add(reinterpret_cast<CUdeviceptr>(block->base), block)
                            : CUDA_ERROR_OUT_OF_MEMORY;
  }
  const bool small = size <= kPage / 2;
  const std::size_t lead = !small && setting("SIM_MISALIGN", 0) != 0 ? 512 : 0;
  // A block of 1 to 2 MiB starts a page, and small ones can fill the rest.
  auto& open_page = world().open_pages[{context, kind, page_flags(kind, flags)}];
  std::shared_ptr<Mapping> mapping = size < kPage && lead == 0 ? open_page.lock() : nullptr;
  while (const auto hole =
             world().holes.extract({context, kind, page_flags(kind, flags), round_up(size, 512)})) {
    if (const auto page = hole.mapped().first.lock()) return add(hole.mapped().second, page);
  }
  if (mapping == nullptr || !small || mapping->filled + size > kPage) {
    const std::size_t bytes = round_up(lead + size, kPage);
    if (used + bytes > capacity) return CUDA_ERROR_OUT_OF_MEMORY;
    mapping = std::make_shared<Mapping>(bytes, used, kind == Kind::pinned);
    mapping->portable = flags != page_flags(kind, flags);
    if (kind == Kind::pinned) pin(mapping->base, size > kPage ? lead + size : bytes);
    if (kind == Kind::managed) madvise(mapping->base, bytes, MADV_DONTFORK);
    if (small || (size < kPage && lead == 0 && open_page.expired())) open_page = mapping;
    take_time(*mapping, kind);
  }
  const std::size_t offset = std::exchange(mapping->filled, mapping->filled + round_up(size, 512)) + lead;
  return add(reinterpret_cast<CUdeviceptr>(mapping->base + offset), mapping);
}

CUresult cuMemAlloc(CUdeviceptr* out, std::size_t size) {
  return allocate_on_device(__func__, Kind::device, out, size);
}
CUresult cuMemAllocManaged(CUdeviceptr* out, std::size_t size, unsigned flags) {
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate_on_device(__func__, Kind::managed, out, size, flags);
}
CUresult cuMemAllocAsync(CUdeviceptr* out, std::size_t size, CUstream /*stream*/) {
  return allocate_on_device(__func__, Kind::stream_ordered, out, size);
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* out, std::size_t size, CUmemoryPool pool, CUstream /*stream*/) {
  return allocate_on_device(__func__, Kind::stream_ordered, out, size, 0, pool);
}
CUresult cuMemHostAlloc(void** out, std::size_t size, unsigned flags) {
  return allocate_pinned(__func__, out, size, flags);
}
CUresult cuMemAllocHost(void** out, std::size_t size) { return allocate_pinned(__func__, out, size, 0); }

CUresult cuMemAllocPitch(CUdeviceptr* out, std::size_t* pitch, std::size_t width, std::size_t height,
                         unsigned element) {
  if (out == nullptr || pitch == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *out = *pitch = 0;
  if (width == 0 || height == 0 || (element != 4 && element != 8 && element != 16))
    return CUDA_ERROR_INVALID_VALUE;
  *pitch = round_up(width, 512);
  return allocate_on_device(__func__, Kind::device, out, *pitch * height);
}

CUresult cuMemFree(CUdeviceptr address) {
  Call call(address != 0 ? __func__ : "verdict", kHealth | kNoCapture);
  return call.refusal() != CUDA_SUCCESS ? call.refusal() : free_now(call, address, false);
}

CUresult cuMemFreeHost(void* pointer) {
  SIM_ENTER(kHealth | kNoCapture);
  return free_now(call, reinterpret_cast<CUdeviceptr>(pointer), true);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  {
    SIM_ENTER(kHealth);
    SIM_QUEUE(stream);
    if (queue->capture) return CUDA_ERROR_INVALID_VALUE;
  }
  const Call call("stream free", kNoCapture);
  if (call.refusal() != CUDA_SUCCESS) return call.refusal();
  const auto found = world().allocations.find(address);
  if (found == world().allocations.end() || found->second.on_host()) return CUDA_ERROR_INVALID_VALUE;
  if (found->second.kind == Kind::managed || setting("SIM_NO_POOLS", 0) != 0) return CUDA_ERROR_NOT_SUPPORTED;
  follow_blocking_streams(queue_of(stream));
  static const std::chrono::microseconds delay(setting("SIM_FREE_US", 0));
  if (delay.count() != 0) enqueue(queue_of(stream), lasting(delay));
  enqueue(queue_of(stream), [address] {
    const auto freed = world().allocations.extract(address);
    // A pool can use its own block again at once.
    if (!freed || freed.mapped().kind == Kind::stream_ordered) return true;
    leave_hole(freed.mapped(), address);
    world().awaiting_synchronization.push_back(freed.mapped().mapping);
    return true;
  });
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* pointer, std::size_t size, unsigned flags) {
  SIM_ENTER(kAllocating);
  const auto found = allocation_at(reinterpret_cast<CUdeviceptr>(pointer));
  if (found != world().allocations.end()) {
    return found->second.kind == Kind::registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                  : CUDA_ERROR_INVALID_VALUE;
  }
  pin(pointer, size);
  world().allocations[reinterpret_cast<CUdeviceptr>(pointer)] = {
      Kind::registered, size, current_owner(), flags, 0, world().next_id++, {}};
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* pointer) {
  SIM_ENTER(kHealth | kNoCapture);
  const auto found = allocation_at(reinterpret_cast<CUdeviceptr>(pointer));
  if (found == world().allocations.end()) return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  if (found->second.kind != Kind::registered) return CUDA_ERROR_INVALID_VALUE;
  return remove_after_wait(call, found);
}

CUresult cuMemGetInfo(std::size_t* free_bytes, std::size_t* total) {
  SIM_ENTER(kContext | kHealth);
  if (free_bytes != nullptr) *free_bytes = current_device().free_bytes();
  if (total != nullptr) *total = world().capacity;
  return CUDA_SUCCESS;
}
