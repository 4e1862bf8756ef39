// Swaps the driver's functions for hooks when a program looks them up by name.
#include <dlfcn.h>

#include "shim/base/process.h"
#include "shim/interpose/driver.h"
#include "shim/interpose/loader.h"
#include "shim/interpose/variables.h"

namespace cupool {
namespace {

// The last loader call on each path is the one whose dlerror() the program should see.
void* look_up_hooked_name(void* handle, const char* name) {
  const Symbol symbol = hooked_symbol(name).value_or(Symbol::none);
  const bool bound = driver_bound();
  void* const real = bound ? binding_of(symbol).driver.load() : nullptr;
  void* const found = libc_dlsym()(handle, name);
  if (found == hook_of(symbol)) {
    // The search met cupool's export. The name must not appear where the program would not have seen it.
    void* local = handle == RTLD_DEFAULT ? symbol_in_scope_of(__builtin_return_address(0), name) : nullptr;
    if (symbol_after_cupool(name) != nullptr) return found;
    if (local == nullptr || local == found) return nullptr;
    dlerror();
    return local == real ? found : local;
  }
  const bool swap = found != nullptr && found == real && detail::forwarding == Symbol::none && active();
  void* answer = next_dlsym()(handle, name);
  return swap && answer != nullptr ? interpose(symbol, answer) : answer;
}

}  // namespace
}  // namespace cupool

extern "C" [[gnu::used]] cupool::Dlsym cupool_route_dlsym(void* handle, const char* name,
                                                          const void* caller) {
  using namespace cupool;
  if (name == nullptr || !is_driver_like(name)) return next_dlsym();
  rebind_variables(caller);
  return handle != RTLD_NEXT && hooked_symbol(name) ? &look_up_hooked_name : next_dlsym();
}
