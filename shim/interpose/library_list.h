// The loader's list of libraries, which is in the order of loading.
#pragma once

#include <dlfcn.h>

#include "shim/interpose/loaded_library.h"

namespace cupool {

namespace detail {
inline constinit const link_map* first_library = nullptr;
inline constinit const link_map* last_library_of_the_start = nullptr;

template <typename Accepts>
bool any_library_up_to(const link_map* last, Accepts accepts) {
  for (const link_map* library = first_library; library != nullptr; library = library->l_next) {
    if (accepts(LoadedLibrary(*library))) return true;
    if (library == last) break;
  }
  return false;
}
}  // namespace detail

// Call first, as cupool is relocated. Gives cupool's own library.
inline LoadedLibrary find_libraries() {
  Dl_info unused;
  void* found = nullptr;
  dladdr1(static_cast<void*>(&detail::first_library), &unused, &found, RTLD_DL_LINKMAP);
  const auto* own = static_cast<const link_map*>(found);
  const link_map*& first = detail::first_library;
  const link_map*& last = detail::last_library_of_the_start;
  for (first = own; first->l_prev != nullptr;) first = first->l_prev;
  for (last = own; last->l_next != nullptr;) last = last->l_next;
  return LoadedLibrary(*own);
}

// Call only from inside the loader, which keeps other threads from changing the list. dl_iterate_phdr would
// take a second lock, which a forked child can inherit for good.
template <typename Accepts>
bool any_library(Accepts accepts) {
  return detail::any_library_up_to(nullptr, accepts);
}

// These are never unloaded, so this is safe anywhere.
template <typename Accepts>
bool any_library_of_the_start(Accepts accepts) {
  return detail::any_library_up_to(detail::last_library_of_the_start, accepts);
}

}  // namespace cupool
