// Points the hooked names in the driver's own symbol table at the stand-ins. Every look-up and every binding
// by name then finds a stand-in where it would have found the driver's function, and nothing else changes.
//
// Code that has one of the driver's own functions would take pooled pointers there. So cupool hooks a driver
// before any code can have them, or not at all.
#pragma once

#include "shim/interpose/library_list.h"
#include "shim/interpose/writable_pages.h"

namespace cupool {

// Call as cupool is relocated at the start of the process.
void hook_driver_of_the_start();
// Call while the loader relocates the libraries of a dlopen. A driver is new if it still awaits `bound_name`.
void hook_new_driver(const char* bound_name);
// For a driver that it is too late to hook, if there is one.
void pass_over_driver();

// For the start of the process, where the loader has relocated most libraries before cupool. `replacement`
// gives null for an address that stays. False if a page could not be written.
template <typename Replacement>
bool replace_bound_addresses(Replacement replacement) {
  return !any_library([&](const LoadedLibrary& library) {
    bool has_failed = false;
    library.for_each_address_slot([&](void** slot) {
      if (void* address = replacement(*slot))
        has_failed = !store_address(library, slot, address) || has_failed;
    });
    return has_failed;
  });
}

}  // namespace cupool
