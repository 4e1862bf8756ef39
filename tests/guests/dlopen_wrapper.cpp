// A tracer that wraps dlopen and dlclose, and fails at a close that matches no open. At its first call it
// looks functions up, with the dlsym that dlvsym gives.
#include <map>

#include "tests/guests/routes.h"

namespace {

int& opens_of(void* handle) {
  static auto& opens = *new std::map<void*, int>;
  return opens[handle];
}

}  // namespace

extern "C" void* dlopen(const char* file, int mode) noexcept {
  static const auto next = [] {
    const auto open = reinterpret_cast<decltype(&dlopen)>(libc_dlsym(RTLD_NEXT, "dlopen"));
    EXPECT(libc_dlsym(open("libcuda.so.1", RTLD_LAZY), "cuMemAlloc_v2") != nullptr);
    return open;
  }();
  void* handle = next(file, mode);
  ++opens_of(handle);
  return handle;
}

extern "C" int dlclose(void* handle) noexcept {
  EXPECT(opens_of(handle)-- > 0);
  return reinterpret_cast<decltype(&dlclose)>(libc_dlsym(RTLD_NEXT, "dlclose"))(handle);
}
