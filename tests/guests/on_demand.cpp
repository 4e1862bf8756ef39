// Loads the driver on demand into exported variables named like its functions, and has them used by a
// second library. Built once as each.
#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
extern int (*cuMemAlloc_v2)(std::uint64_t*, std::size_t);
extern int (*cuMemFree_v2)(std::uint64_t);
bool load_driver();

#ifdef LOADER
int (*cuMemAlloc_v2)(std::uint64_t*, std::size_t) = nullptr;
int (*cuMemFree_v2)(std::uint64_t) = nullptr;

bool load_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto init = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto retain = reinterpret_cast<int (*)(void**, int)>(dlsym(driver, "cuDevicePrimaryCtxRetain"));
  const auto set_current = reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"));
  if (cuMemAlloc_v2 != nullptr) return false;
  cuMemAlloc_v2 = reinterpret_cast<decltype(cuMemAlloc_v2)>(dlsym(driver, "cuMemAlloc_v2"));
  cuMemFree_v2 = reinterpret_cast<decltype(cuMemFree_v2)>(dlsym(driver, "cuMemFree_v2"));
  void* context = nullptr;
  return init(0) == 0 && retain(&context, 0) == 0 && set_current(context) == 0;
}
#else
int use_driver() {
  if (!load_driver()) return -1;
  int errors = 0;
  for (int round = 0; round < 3; ++round) {
    std::uint64_t block = 0;
    errors += cuMemAlloc_v2(&block, 1000);
    errors += cuMemFree_v2(block);
  }
  return errors;
}
#endif
}
// NOLINTEND(readability-identifier-naming)
