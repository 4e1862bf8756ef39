// Blocks: their lives, the host's use of them, and questions about them.
#include <sys/mman.h>

#include <cstring>
#include <string_view>
#include <vector>

#include "tests/differential/interpreter/objects.h"

namespace {

char* map_pages(std::size_t size) {
  return static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

Place place_of(const std::string& kind) {
  if (kind == "pinned" || kind == "portable") return Place::pinned;
  if (kind == "managed") return Place::managed;
  return kind == "pageable" ? Place::pageable : Place::device;
}

CUresult allocate_block(const Operation& operation, Block& block) {
  const std::string kind = operation.word("kind");
  block = {0, operation.number("size"), place_of(kind)};
  if (kind == "device") return try_allocate(Memory::device, block.size, block.address);
  if (kind == "pinned") return try_allocate(Memory::pinned, block.size, block.address);
  if (kind == "managed") return try_allocate(Memory::managed, block.size, block.address);
  if (kind == "ordered") return cuMemAllocAsync(&block.address, block.size, stream_of(operation));
  if (kind == "from-pool")
    return cuMemAllocFromPoolAsync(&block.address, block.size, default_pool(), stream_of(operation));
  if (std::size_t pitch = 0; kind == "pitched")
    return cuMemAllocPitch(&block.address, &pitch, block.size, 1, 4);
  void* pointer = kind == "pageable" ? map_pages(block.size) : nullptr;
  const CUresult result =
      pointer != nullptr ? CUDA_SUCCESS : cuMemHostAlloc(&pointer, block.size, CU_MEMHOSTALLOC_PORTABLE);
  block.address = address_of(pointer);
  return result;
}

CUresult free_block(const Block& block) {
  if (block.place != Place::pageable)
    return release(block.address, block.on_host() ? Memory::pinned : Memory::device);
  OK(munmap(pointer_to(block.address), block.size));
  return CUDA_SUCCESS;
}

std::string download(const Block& block, CUstream stream) {
  // A copy that is dropped must not pass for zeros.
  std::vector<char> bytes(block.size, '?');
  CUresult result = cuMemcpyAsync(address_of(bytes.data()), block.address, block.size, stream);
  if (result == CUDA_SUCCESS) result = cuStreamSynchronize(stream);
  return result == CUDA_SUCCESS ? describe_bytes(bytes.data(), bytes.size()) : words(result);
}

std::string describe_pointer(const Block& block, std::size_t offset, CUcontext expected_context) {
  const CUdeviceptr address = block.address + offset;
  CUdeviceptr start = block.address;
  std::size_t size = 0;
  CUcontext context = nullptr;
  unsigned type = 0;
  unsigned managed = 0;
  unsigned flags = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                        CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, attributes.size()> answers{&start, &size, &context, &type, &managed};
  const CUresult asked =
      cuPointerGetAttributes(attributes.size(), attributes.data(), answers.data(), address);
  const CUresult flagged = cuMemHostGetFlags(&flags, pointer_to(address));
  // Where both kinds can share a page, the driver's answer depends on which block came first.
  if (uses_pinned && uses_portable && block.size < 2 * kMiB) flags &= ~unsigned{CU_MEMHOSTALLOC_PORTABLE};
  CUdeviceptr base = 0;
  std::size_t length = 0;
  const CUresult ranged = cuMemGetAddressRange(&base, &length, address);
  return words("attributes", asked, start == block.address, size, context == expected_context, type, managed,
               "flags", flagged, flags, "range", ranged, base == block.address, length);
}

CUresult create_physical_memory(CUmemGenericAllocationHandle& handle, std::size_t size) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = location_of(0);
  return cuMemCreate(&handle, size / (2 * kMiB) * (2 * kMiB), &properties, 0);
}

// No device can reach that pool, so the host does all the work.
std::string churn_in_the_pinned_pool(const Operation& operation) {
  CUstream stream = stream_of(operation);
  Block block{0, operation.number("size")};
  const CUresult result = cuMemAllocFromPoolAsync(&block.address, block.size, default_pinned_pool(), stream);
  if (result != CUDA_SUCCESS) return words(result);
  OK(cuStreamSynchronize(stream));
  std::string found = describe_bytes(pointer_to(block.address), block.size);
  write_bytes(block, operation.value(), false);
  OK(cuMemFreeAsync(block.address, stream));
  OK(cuCtxSynchronize());
  return found;
}

}  // namespace

Context::Context() {
  // Room for more openings than a program has operations.
  constexpr std::size_t kGateBytes = 64 * kKiB;
  OK(cuCtxGetCurrent(&handle));
  gate = reinterpret_cast<std::uint32_t*>(map_pages(kGateBytes));
  OK(cuMemHostRegister(gate, kGateBytes, CU_MEMHOSTREGISTER_DEVICEMAP));
}

void Context::open_gate() { std::atomic_ref(*gate++).store(1); }

std::string describe_bytes(const char* bytes, std::size_t size) {
  if (std::memcmp(bytes, bytes + 1, size - 1) == 0) return words("all", bytes[0] & 0xFF);
  return words("mixed", std::hash<std::string_view>()({bytes, size}));
}

void write_bytes(const Block& block, unsigned char value, bool pattern) {
  char* bytes = pointer_to(block.address);
  std::memset(bytes, value, block.size);
  // A prime, so that the marks fall differently in each chunk of a copy.
  constexpr std::size_t kMarkEvery = 251;
  for (std::size_t at = 0; pattern && at + sizeof(at) <= block.size; at += kMarkEvery)
    std::memcpy(bytes + at, &at, sizeof(at));
}

VERB(alloc) { return words(allocate_block(operation, block_of(operation))); }

VERB(free) {
  const Block& block = block_of(operation);
  if (operation.has("stream")) return words(cuMemFreeAsync(block.address, stream_of(operation)));
  if (operation.has("protected")) OK(mprotect(pointer_to(block.address), block.size, PROT_NONE));
  const CUresult result = free_block(block);
  if (!operation.has("twice")) return words(result);
  const std::string afterwards = describe_pointer(block, 0, nullptr);
  return words(result, afterwards, free_block(block));
}

// The whole life of a block that nothing else knows.
VERB(churn) {
  if (operation.word("kind") == "pinned-pool") return churn_in_the_pinned_pool(operation);
  Block block;
  if (const CUresult result = allocate_block(operation, block); result != CUDA_SUCCESS) return words(result);
  std::string found = download(block, stream_of(operation));
  OK(cuMemsetD8Async(block.address, operation.value(), block.size, stream_of(operation)));
  OK(free_block(block));
  return found;
}

VERB(read) {
  const Block& block = block_of(operation);
  return operation.has("stream") ? download(block, stream_of(operation))
                                 : describe_bytes(pointer_to(block.address), block.size);
}

VERB(write) {
  write_bytes(block_of(operation), operation.value(), operation.has("pattern"));
  return "done";
}

VERB(query) {
  return describe_pointer(block_of(operation), operation.number("at"), context_of(operation).handle);
}

VERB(register) {
  return words(cuMemHostRegister(pointer_to(block_of(operation).address), block_of(operation).size, 0));
}

VERB(unregister) { return words(cuMemHostUnregister(pointer_to(block_of(operation).address))); }

VERB(advise) {
  const std::map<std::string, CUmem_advise> advice{{"read-mostly", CU_MEM_ADVISE_SET_READ_MOSTLY},
                                                   {"preferred", CU_MEM_ADVISE_SET_PREFERRED_LOCATION},
                                                   {"accessed", CU_MEM_ADVISE_SET_ACCESSED_BY}};
  const Block& block = block_of(operation);
  return words(cuMemAdvise(block.address, block.size, advice.at(operation.word("advice")),
                           location_of(operation.has("host") ? CU_DEVICE_CPU : 0)));
}

VERB(prefetch) {
  const Block& block = block_of(operation);
  return words(cuMemPrefetchAsync(block.address, block.size,
                                  location_of(operation.has("host") ? CU_DEVICE_CPU : 0), 0,
                                  stream_of(operation)));
}

VERB(hints) {
  const Block& block = block_of(operation);
  std::string seen = "hints";
  for (const auto attribute :
       {CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
        CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION}) {
    int answer = 0;
    const CUresult result =
        cuMemRangeGetAttribute(&answer, sizeof(answer), attribute, block.address, block.size);
    seen = words(seen, result, answer);
  }
  return seen;
}

// The amount depends on other processes, so only the call's effect on what follows is compared.
VERB(free_memory) {
  std::size_t free_bytes = 0;
  std::size_t total = 0;
  const CUresult result = cuMemGetInfo(&free_bytes, &total);
  return words(result, free_bytes <= total);
}

VERB(pool_use) { return words(default_pool_figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)); }

VERB(trim) { return words(cuMemPoolTrimTo(default_pool(), 0)); }

// Takes all but `size` bytes of the card, for good, and by a way that cupool does not pool.
VERB(crowd) {
  std::size_t free_bytes = 0;
  std::size_t total = 0;
  CUmemGenericAllocationHandle handle = 0;
  OK(cuMemGetInfo(&free_bytes, &total));
  return words(create_physical_memory(handle, free_bytes - operation.number("size")));
}

// Needs memory for a moment, which the cache may have to give up.
VERB(borrow) {
  CUmemGenericAllocationHandle handle = 0;
  const CUresult result = create_physical_memory(handle, operation.number("size"));
  return words(result == CUDA_SUCCESS ? cuMemRelease(handle) : result);
}
