// libc's own functions, past any library that wraps them.
//
// cupool hooks the driver while the loader relocates libraries. A wrapper, such as a sanitizer's strlen, may
// not be relocated or started by then, so that code calls only what is here.
#pragma once

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shim/interpose/loaded_library.h"

namespace cupool {

struct Libc {
  decltype(&::dl_iterate_phdr) dl_iterate_phdr = nullptr;
  decltype(&::dlopen) dlopen = nullptr;
  decltype(&::getpagesize) getpagesize = nullptr;
  decltype(&::mprotect) mprotect = nullptr;
};

inline constinit Libc libc;

// Fills `libc` in, and gives cupool's own library.
const link_map& find_libc();

// Whether a loaded library is accepted. They are tried in load order, under a recursive lock that keeps any
// from coming or going.
template <typename Accepts>
bool any_library(Accepts accepts) {
  const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* test) {
    return (*static_cast<Accepts*>(test))(LoadedLibrary(*library)) ? 1 : 0;
  };
  return libc.dl_iterate_phdr(visit, &accepts) != 0;
}

}  // namespace cupool
