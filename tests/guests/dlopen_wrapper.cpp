// A library that wraps dlopen, and gets libc's dlsym by its version to find the function that comes next.
#include "tests/guests/routes.h"

extern "C" void* dlopen(const char* path, int flags) noexcept {
  return reinterpret_cast<decltype(&dlopen)>(libc_dlsym(RTLD_NEXT, "dlopen"))(path, flags);
}
