// libc's own functions, past any library that wraps them.
//
// cupool hooks the driver while the loader relocates libraries. A wrapper, such as a sanitizer's strlen, may
// not be relocated or started by then, so that code calls only what is here, and dladdr1, which no one wraps.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

namespace cupool {

struct Libc {
  decltype(&::dl_iterate_phdr) dl_iterate_phdr = nullptr;
  decltype(&::dlopen) dlopen = nullptr;
  decltype(&::getpagesize) getpagesize = nullptr;
  decltype(&::mprotect) mprotect = nullptr;
};

inline constinit Libc libc;

// Call after find_libraries().
void find_libc();

}  // namespace cupool
