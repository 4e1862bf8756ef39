// A look-up by name finds what it would find without cupool, except that a stand-in replaces each hooked
// function of the driver.
#include <dlfcn.h>

#include "shim/base/no_cancellation.h"
#include "shim/base/process.h"
#include "shim/interpose/exports.h"
#include "shim/interpose/loader.h"
#include "shim/interpose/loader_look_ups.h"
#include "shim/interpose/next_definition.h"
#include "shim/interpose/unseen_captures.h"
#include "shim/interpose/variables.h"

namespace cupool {
namespace {

// Whether `found` is a function that cupool must come before. What the driver itself looks up in the middle
// of a call, for a profiler perhaps, is left alone. A look-up that finds nothing does not open the driver,
// which a fork may have left half loaded.
bool needs_stand_in(Symbol symbol, const void* found) {
  return found != nullptr && detail::forwarding == Symbol::none && driver_bound() &&
         (found == binding_of(symbol).driver || is_in_lower_layer(found)) && active();
}

// The next three functions answer in place of dlsym, for hooked names. The last loader call on each path is
// the one whose dlerror() the program should see.

// For a search that has met cupool's export, and goes on after it.
void* look_up_past_cupool(void* /*handle*/, const char* name) {
  const NoCancellation uncancelled;
  const Symbol symbol = *hooked_symbol(name);
  void* found = symbol_after_cupool(name);
  return needs_stand_in(symbol, found) ? interpose(symbol, found) : found;
}

void* give_stand_in(void* /*handle*/, const char* name) {
  dlerror();
  return stand_in_of(*hooked_symbol(name));
}

void* look_up_in_handle(void* handle, const char* name) {
  const NoCancellation uncancelled;
  const Symbol symbol = *hooked_symbol(name);
  void* found = libc_dlsym()(handle, name);
  if (found != export_of(symbol)) {
    const bool replaced = needs_stand_in(symbol, found);
    void* answer = next_dlsym()(handle, name);
    return replaced && answer != nullptr ? interpose(symbol, answer) : answer;
  }
  // A library that was opened with RTLD_LOCAL searches its own dependencies last.
  void* local = handle == RTLD_DEFAULT ? symbol_in_scope_of(__builtin_return_address(0), name) : nullptr;
  void* global = look_up_past_cupool(handle, name);
  if (global != nullptr || local == nullptr || local == export_of(symbol)) return global;
  dlerror();
  return needs_stand_in(symbol, local) ? interpose(symbol, local) : local;
}

// This is how a wrapper finds the function to forward to.
Dlsym route_next(Symbol symbol, const void* caller) {
  driver_bound();
  void* found = next_definition(caller, name_of(symbol), binding_of(symbol).driver);
  if (found == export_of(symbol)) return &look_up_past_cupool;
  if (!needs_stand_in(symbol, found)) return next_dlsym();
  interpose(symbol, found);
  return &give_stand_in;
}

Dlsym route_driver_like(void* handle, const char* name, const void* caller) {
  const NoCancellation uncancelled;
  rebind_variables(caller);
  if (is_in_lower_layer(caller)) return next_dlsym();
  if (const std::optional<Symbol> symbol = hooked_symbol(name))
    return handle == RTLD_NEXT ? route_next(*symbol, caller) : &look_up_in_handle;
  if (begins_capture(name) && driver_has(name) && active()) note_unseen_captures(name);
  return next_dlsym();
}

}  // namespace
}  // namespace cupool

extern "C" [[gnu::used]] cupool::Dlsym cupool_route_dlsym(void* handle, const char* name, void* /*unused*/,
                                                          const void* caller) {
  using namespace cupool;
  if (name == nullptr) return next_dlsym();
  return is_driver_like(name) ? route_driver_like(handle, name, caller)
                              : route_other_name(handle, name, caller);
}
