#include "shim/interpose/libc.h"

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

const link_map& find_libc() {
  Dl_info unused;
  void* own = nullptr;
  dladdr1(&libc, &unused, &own, RTLD_DL_LINKMAP);
  const auto* loaded = static_cast<const link_map*>(own);
  while (loaded->l_prev != nullptr) loaded = loaded->l_prev;
  for (; loaded != nullptr; loaded = loaded->l_next) {
    const LoadedLibrary library(*loaded);
    if (!is_part_of_libc(library)) continue;
    take_from(library, "dl_iterate_phdr", libc.dl_iterate_phdr);
    take_from(library, "dlopen", libc.dlopen);
    take_from(library, "getpagesize", libc.getpagesize);
    take_from(library, "mprotect", libc.mprotect);
  }
  return *static_cast<const link_map*>(own);
}

}  // namespace cupool
