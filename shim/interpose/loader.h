// The dynamic loader, as it is without cupool's own dlsym. Safe before any constructor has run.
#pragma once

namespace cupool {

using Dlsym = void* (*)(void*, const char*);

Dlsym libc_dlsym();
// Another interposer's, if one follows cupool.
Dlsym next_dlsym();
void* symbol_after_cupool(const char* name);
bool another_copy_comes_first();

}  // namespace cupool
