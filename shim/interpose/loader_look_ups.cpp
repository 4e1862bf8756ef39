#include "shim/interpose/loader_look_ups.h"

#include <dlfcn.h>

#include "shim/interpose/deep_binding.h"
#include "shim/interpose/loaded_library.h"
#include "shim/interpose/next_definition.h"

// In loader_entries.S.
extern "C" {
[[gnu::visibility("hidden")]] void cupool_own_dlsym();
[[gnu::visibility("hidden")]] void cupool_own_dlvsym();
[[gnu::visibility("hidden")]] void cupool_own_dlopen();
[[gnu::visibility("hidden")]] void cupool_own_dlmopen();
}

namespace cupool {
namespace {

// Null for any other name.
void* own_function(const char* name) {
  if (is_same_name(name, "dlsym")) return reinterpret_cast<void*>(&cupool_own_dlsym);
  if (is_same_name(name, "dlvsym")) return reinterpret_cast<void*>(&cupool_own_dlvsym);
  if (is_same_name(name, "dlopen")) return reinterpret_cast<void*>(&cupool_own_dlopen);
  return is_same_name(name, "dlmopen") ? reinterpret_cast<void*>(&cupool_own_dlmopen) : nullptr;
}

void* give_own_function(void* /*handle*/, const char* name) {
  dlerror();
  return own_function(name);
}

void* give_own_version(void* handle, const char* name, const char* /*version*/) {
  return give_own_function(handle, name);
}

// `found` is what the look-up gives without cupool.
bool gets_own_function(const char* name, const void* found, const void* caller) {
  if (found != libc_function(name)) return false;
  if (symbol_after_cupool(name) == found) return true;
  // cupool's function forwards to another library's, which would call itself if it were given cupool's.
  const link_map* asker = library_at(caller);
  const bool is_a_wrapper = asker != nullptr && LoadedLibrary(*asker).definition_of(name) != nullptr;
  if (!is_a_wrapper && is_same_name(name, "dlsym")) cover_unhooked_look_up();
  return false;
}

}  // namespace

Dlsym route_other_name(void* handle, const char* name, const void* caller) {
  // Sanitizers look for the next dlopen before the walk over the libraries can work, and then wrap it.
  if (own_function(name) == nullptr || (handle == RTLD_NEXT && !is_same_name(name, "dlsym")))
    return next_dlsym();
  const void* found =
      handle == RTLD_NEXT ? next_definition(caller, name, libc_function(name)) : libc_dlsym()(handle, name);
  return gets_own_function(name, found, caller) ? &give_own_function : next_dlsym();
}

}  // namespace cupool

// The driver's symbols have no versions, so dlvsym finds none of them.
extern "C" [[gnu::used]] cupool::Dlvsym cupool_route_dlvsym(void* handle, const char* name,
                                                            const char* version, const void* caller) {
  using namespace cupool;
  const bool gets_own = name != nullptr && own_function(name) != nullptr &&
                        gets_own_function(name, next_dlvsym()(handle, name, version), caller);
  return gets_own ? &give_own_version : next_dlvsym();
}
