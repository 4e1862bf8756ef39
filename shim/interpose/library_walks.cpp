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
};

constinit thread_local Walk* current_walk = nullptr;

}  // namespace

const link_map* find_library(LibraryTest accepts, void* state) {
  Walk walk{accepts, state};
  Walk* outer = current_walk;
  current_walk = &walk;
  libc_dlsym()(RTLD_DEFAULT, "cupool_library_walk");
  current_walk = outer;
  return walk.found;
}

}  // namespace cupool

extern "C" {

using Resolved = void (*)();

[[gnu::used]] Resolved cupool_resolve_library_walk() {
  using namespace cupool;
  Walk* walk = current_walk;
  // Someone else has looked the name up.
  if (walk == nullptr) return nullptr;
  const link_map* library = &main_program();
  while (library != nullptr && !walk->accepts(*library, walk->state)) library = library->l_next;
  walk->found = library;
  return nullptr;
}

[[gnu::ifunc("cupool_resolve_library_walk"), gnu::visibility("default")]] void cupool_library_walk();
}
