// Walks over the loaded libraries in load order, during which none comes or goes.
#pragma once

#include <link.h>

#include <cstddef>

namespace cupool {

using LibraryTest = bool (*)(const link_map& library, void* state);
const link_map* find_library(LibraryTest accepts, void* state);

// The first library that is accepted, or null. This waits only where dlsym would, and `accepts` may make
// look-ups.
template <typename Accepts>
const link_map* find_library(Accepts accepts) {
  return find_library(
      [](const link_map& library, void* test) -> bool { return (*static_cast<Accepts*>(test))(library); },
      &accepts);
}

// Only for what needs a library's program headers, since a forked child can find this walk's lock taken for
// good. `accepts` must not call the loader.
template <typename Accepts>
bool any_program_headers(Accepts accepts) {
  const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* test) {
    return (*static_cast<Accepts*>(test))(*library) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, &accepts) != 0;
}

}  // namespace cupool
