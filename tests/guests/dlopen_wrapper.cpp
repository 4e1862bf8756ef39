// A tracer that wraps dlopen. At its first call it looks functions up, with the dlsym that dlvsym gives.
#include "tests/guests/routes.h"

extern "C" void* dlopen(const char* file, int mode) noexcept {
  static const auto next = [] {
    const auto open = reinterpret_cast<decltype(&dlopen)>(libc_dlsym(RTLD_NEXT, "dlopen"));
    EXPECT(libc_dlsym(open("libcuda.so.1", RTLD_LAZY), "cuMemAlloc_v2") != nullptr);
    return open;
  }();
  return next(file, mode);
}
