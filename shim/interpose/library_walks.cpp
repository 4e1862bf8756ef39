// A fork resets the lock that dlopen, dlclose and dlsym take, but glibc has no function to take it. So the
// walk is the resolver of an indirect function, which dlsym runs under that lock.
#include "shim/interpose/library_walks.h"

#include <dlfcn.h>

#include "shim/interpose/loader.h"

namespace cupool {
namespace {

struct Walk {
  LibraryTest accepts = nullptr;
  void* state = nullptr;
  const link_map* found = nullptr;
  bool has_run = false;

  void run() {
    has_run = true;
    // A fork in the middle of a dlclose leaves the child with unmapped libraries in its list.
    found = _r_debug.r_state == r_debug::RT_DELETE ? nullptr : &main_program();
    while (found != nullptr && !accepts(*found, state)) found = found->l_next;
  }
};

constinit thread_local Walk* current_walk = nullptr;

}  // namespace

const link_map* find_library(LibraryTest accepts, void* state) {
  Walk walk{accepts, state};
  Walk* outer = current_walk;
  current_walk = &walk;
  libc_dlsym()(RTLD_DEFAULT, "cupool_library_walk");
  current_walk = outer;
  // Where cupool is preloaded twice, the second copy has found the first one's resolver.
  if (!walk.has_run) any_program_headers([&](const dl_phdr_info&) { return walk.run(), true; });
  return walk.found;
}

}  // namespace cupool

extern "C" {

using Resolved = void (*)();

[[gnu::used]] Resolved cupool_resolve_library_walk() {
  if (cupool::current_walk != nullptr) cupool::current_walk->run();
  return nullptr;
}

[[gnu::ifunc("cupool_resolve_library_walk"), gnu::visibility("default")]] void cupool_library_walk();
}
