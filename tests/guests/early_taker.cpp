// A library whose constructor takes the driver's free: by name, or with LOOKS_UP by a look-up.
#include <cuda.h>
#include <dlfcn.h>

namespace {

decltype(&cuMemFree) volatile taken = nullptr;

[[gnu::constructor]] void take() {
#ifdef LOOKS_UP
  taken = reinterpret_cast<decltype(&cuMemFree)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemFree_v2"));
#else
  taken = &cuMemFree;
#endif
}

}  // namespace

extern "C" CUresult free_by_name(CUdeviceptr block) { return taken(block); }
