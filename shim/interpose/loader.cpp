#include "shim/interpose/loader.h"

#include <dlfcn.h>

#include <atomic>

#include "cupool.h"

namespace cupool {
namespace {

#if defined(__x86_64__)
constexpr const char* kFirstDlsymVersion = "GLIBC_2.2.5";
#elif defined(__aarch64__)
constexpr const char* kFirstDlsymVersion = "GLIBC_2.17";
#else
#error "cupool supports x86-64 and aarch64"
#endif

constinit std::atomic<void*> found_in_libc = nullptr;
constinit std::atomic<void*> found_next = nullptr;

}  // namespace

Dlsym libc_dlsym() {
  if (found_in_libc == nullptr) found_in_libc = dlvsym(RTLD_NEXT, "dlsym", kFirstDlsymVersion);
  return reinterpret_cast<Dlsym>(found_in_libc.load());
}

Dlsym next_dlsym() {
  if (found_next == nullptr) found_next = symbol_after_cupool("dlsym");
  return reinterpret_cast<Dlsym>(found_next.load());
}

void* symbol_after_cupool(const char* name) {
  void* address = libc_dlsym()(RTLD_NEXT, name);
  // RTLD_NEXT is relative to the return address, so this must not become a tail call.
  asm volatile("" : "+r"(address));
  return address;
}

bool another_copy_comes_first() {
  void* first = libc_dlsym()(RTLD_DEFAULT, "cupool_version");
  return first != nullptr && first != reinterpret_cast<void*>(&cupool_version);
}

}  // namespace cupool
