// A library that replaces dlsym and wraps allocation and free, as profilers and GPU-sharing limiters do.
#include "tests/guests/routes.h"

namespace {

int allocations = 0;
int frees = 0;

template <typename Function>
Function* forwarded(const char* symbol) {
  return reinterpret_cast<Function*>(libc_dlsym(dlopen("libcuda.so.1", RTLD_LAZY), symbol));
}

CUresult count_allocation(CUdeviceptr* out, std::size_t bytes) {
  ++allocations;
  return forwarded<decltype(cuMemAlloc)>("cuMemAlloc_v2")(out, bytes);
}

CUresult count_free(CUdeviceptr block) {
  if (block != 0) ++frees;
  return forwarded<decltype(cuMemFree)>("cuMemFree_v2")(block);
}

[[gnu::destructor]] void at_unload() {
  std::fprintf(stderr, "limiter saw %d allocations and %d frees\n", allocations, frees);
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* out, std::size_t bytes) { return count_allocation(out, bytes); }
CUresult cuMemFree(CUdeviceptr block) { return count_free(block); }

extern "C" void* dlsym(void* handle, const char* symbol) noexcept {
  if (std::string_view(symbol) == "cuMemAlloc_v2") return reinterpret_cast<void*>(&count_allocation);
  if (std::string_view(symbol) == "cuMemFree_v2") return reinterpret_cast<void*>(&count_free);
  return libc_dlsym(handle, symbol);
}
