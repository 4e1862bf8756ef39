// The dynamic loader, as it is without cupool's own dlsym. Safe before any constructor has run.
#pragma once

#include <link.h>

namespace cupool {

using Dlsym = void* (*)(void*, const char*);
using Dlvsym = void* (*)(void*, const char*, const char*);

const link_map& own_library();
const link_map& main_program();
// One of the loader's functions, such as dlopen, as libc itself defines it.
void* libc_function(const char* name);
Dlsym libc_dlsym();
// The lower layer's, if there is one.
Dlsym next_dlsym();
Dlvsym next_dlvsym();
void* next_dlopen();
void* next_dlmopen();
bool another_dlsym_comes_first();
// The lower layer is a library after cupool that replaces dlsym too, as profilers and GPU-sharing limiters
// do. It finds the driver in ways that cupool cannot follow, and would take pooled pointers there. So it
// stays beneath cupool, and counts as part of the driver.
bool is_in_lower_layer(const void* address);
void* symbol_after_cupool(const char* name);
// Null if the library is not loaded, or may be only half loaded. One whose code `is_running` is whole. This
// passes over wrappers of dlopen, since one of them may be the caller.
void* open_if_loaded(const char* name, bool is_running = false);
// A library loaded with RTLD_LOCAL sees its own dependencies after the global scope.
void* symbol_in_scope_of(const void* caller, const char* name);
// Null if `address` is in none.
const link_map* library_at(const void* address);
void keep_loaded(const void* address);
// Some loaders keep a driver function's address in a variable of the same name.
bool is_function(const void* address);
bool is_driver_like(const char* name);
bool another_copy_comes_first();

}  // namespace cupool
