// Walks over the loaded libraries in load order, during which none comes or goes.
#pragma once

#include <link.h>

#include <cstddef>

#include "shim/interpose/loader.h"
#include "shim/interpose/loader_state.h"

namespace cupool {

void under_loaders_lock(void (*work)(void* state), void* state);

// Runs `work` under the recursive lock that dlopen, dlclose and dlsym take, so it may call them.
template <typename Work>
void under_loaders_lock(Work work) {
  under_loaders_lock([](void* state) { (*static_cast<Work*>(state))(); }, &work);
}

// The first library that is accepted, or null.
template <typename Accepts>
const link_map* find_library(Accepts accepts) {
  const link_map* found = nullptr;
  under_loaders_lock([&] {
    found = &main_program();
    while (found != nullptr && !(is_still_mapped(*found) && accepts(*found))) found = found->l_next;
  });
  return found;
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
