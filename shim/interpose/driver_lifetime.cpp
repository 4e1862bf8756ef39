#include "shim/interpose/driver_lifetime.h"

#include <cerrno>

#include "shim/interpose/libc.h"

namespace cupool {
namespace {

// A program that names _r_debug gets a copy of it. The glibc version decides whether the loader updates the
// original or the copy, and the other one says for good that a library is being added.
bool loader_is_idle() {
  const link_map* program = _r_debug.r_map;
  const r_debug* original = program != nullptr ? LoadedLibrary(*program).record_for_debuggers() : nullptr;
  return _r_debug.r_state == r_debug::RT_CONSISTENT ||
         (original != nullptr && original->r_state == r_debug::RT_CONSISTENT);
}

}  // namespace

// glibc aborts a dlopen in the middle of another, or of a dlclose. A malloc that the loader calls is in that
// state, and a child that was forked in it stays so. A later hook then tries again.
void detail::try_to_keep_driver() {
  const char* path = closable_driver;
  if (path == nullptr || !loader_is_idle()) return;
  const int programs_error = errno;
  if (libc.dlopen(path, RTLD_LAZY | RTLD_NOLOAD) != nullptr) closable_driver = nullptr;
  errno = programs_error;
}

}  // namespace cupool
