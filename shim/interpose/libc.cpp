#include "shim/interpose/libc.h"

#include "shim/interpose/library_list.h"

namespace cupool {
namespace {

// No one wraps these two, so a library that has one is libc itself. Before glibc 2.34, the second is in
// libdl.
bool is_part_of_libc(const LoadedLibrary& library) {
  return library.entry_of("gnu_get_libc_version") != nullptr || library.entry_of("dladdr1") != nullptr;
}

template <typename Function>
void take_from(const LoadedLibrary& library, const char* name, Function*& function) {
  if (function == nullptr) function = reinterpret_cast<Function*>(library.definition_of(name));
}

}  // namespace

void find_libc() {
  any_library([](const LoadedLibrary& library) {
    if (!is_part_of_libc(library)) return false;
    take_from(library, "dl_iterate_phdr", libc.dl_iterate_phdr);
    take_from(library, "dlopen", libc.dlopen);
    take_from(library, "getpagesize", libc.getpagesize);
    take_from(library, "mprotect", libc.mprotect);
    return false;
  });
}

}  // namespace cupool
