// The dynamic loader, as it is without cupool's own dlsym. Safe before any constructor has run.
#pragma once

namespace cupool {

using Dlsym = void* (*)(void*, const char*);

Dlsym libc_dlsym();
// Another interposer's, if one follows cupool.
Dlsym next_dlsym();
void* symbol_after_cupool(const char* name);
// A library loaded with RTLD_LOCAL sees its own dependencies after the global scope.
void* symbol_in_scope_of(const void* caller, const char* name);
// Some loaders keep a driver function's address in a variable of the same name.
bool is_function(const void* address);
bool is_driver_like(const char* name);
bool another_copy_comes_first();

}  // namespace cupool
