// Another library that hooks allocation. It also frees a block from its destructor, after cupool's has run.
#include <cuda.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

namespace {

std::atomic<int> allocations = 0;
CUdeviceptr last_block = 0;

void* real(const char* name) {
  const bool by_handle = std::getenv("FORWARD_BY_HANDLE") != nullptr;
  return dlsym(by_handle ? dlopen("libcuda.so.1", RTLD_LAZY) : RTLD_NEXT, name);
}

[[gnu::destructor]] void at_unload() {
  if (std::getenv("FREE_LAST_BLOCK") != nullptr)
    reinterpret_cast<decltype(&cuMemFree)>(real("cuMemFree_v2"))(last_block);
  std::printf("other interposer saw %d\n", allocations.load());
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* out, std::size_t bytes) {
  ++allocations;
  const CUresult result = reinterpret_cast<decltype(&cuMemAlloc)>(real("cuMemAlloc_v2"))(out, bytes);
  last_block = *out;
  return result;
}
