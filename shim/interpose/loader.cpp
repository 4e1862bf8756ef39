#include "shim/interpose/loader.h"

#include <dlfcn.h>

#include "cupool.h"
#include "shim/interpose/library_start.h"
#include "shim/interpose/library_walks.h"
#include "shim/interpose/loaded_library.h"

namespace cupool {
namespace {

// Builtins, because the linker may pick a sanitized copy of std::atomic's functions.
void* remembered(void*& slot, void* (*find)(const char*), const char* name) {
  if (__atomic_load_n(&slot, __ATOMIC_RELAXED) == nullptr)
    __atomic_store_n(&slot, find(name), __ATOMIC_RELAXED);
  return __atomic_load_n(&slot, __ATOMIC_RELAXED);
}

void* next_function(const char* name) {
  void* next = symbol_after_cupool(name);
  // Before glibc 2.34 it is in libdl, which a program may load ahead of cupool.
  return next != nullptr ? next : libc_function(name);
}

constinit const link_map* cupools_library = nullptr;
constinit void* dlsym_of_libc = nullptr;
constinit void* dlopen_of_libc = nullptr;
constinit void* dlclose_of_libc = nullptr;
constinit void* following_dlsym = nullptr;
constinit void* following_dlvsym = nullptr;
constinit void* following_dlopen = nullptr;
constinit void* following_dlmopen = nullptr;

}  // namespace

// The first call comes while the process starts, before it has other threads.
const link_map& own_library() {
  if (cupools_library == nullptr) cupools_library = library_at(&dlsym_of_libc);
  return *cupools_library;
}

// A walk without the lock must stay among the libraries that were loaded at the start, whose links never
// change.
const link_map& main_program() {
  const link_map* library = &own_library();
  while (library->l_prev != nullptr) library = library->l_prev;
  return *library;
}

void* libc_function(const char* name) {
  const link_map* library = &main_program();
  // No one replaces dladdr1, so the library that has it is the loader's own.
  while (LoadedLibrary(*library).definition_of("dladdr1") == nullptr) library = library->l_next;
  return LoadedLibrary(*library).definition_of(name);
}

Dlsym libc_dlsym() { return reinterpret_cast<Dlsym>(remembered(dlsym_of_libc, libc_function, "dlsym")); }

Dlsym next_dlsym() { return reinterpret_cast<Dlsym>(remembered(following_dlsym, next_function, "dlsym")); }
Dlvsym next_dlvsym() {
  return reinterpret_cast<Dlvsym>(remembered(following_dlvsym, next_function, "dlvsym"));
}
void* next_dlopen() { return remembered(following_dlopen, next_function, "dlopen"); }
void* next_dlmopen() { return remembered(following_dlmopen, next_function, "dlmopen"); }

bool another_dlsym_comes_first() {
  const link_map* library = &main_program();
  while (LoadedLibrary(*library).definition_of("dlsym") == nullptr) library = library->l_next;
  return library != &own_library();
}

bool is_in_lower_layer(const void* address) {
  return next_dlsym() != libc_dlsym() &&
         library_at(address) == library_at(reinterpret_cast<void*>(next_dlsym()));
}

void* symbol_after_cupool(const char* name) {
  void* address = libc_dlsym()(RTLD_NEXT, name);
  // RTLD_NEXT is relative to the return address, so this must not become a tail call.
  asm volatile("" : "+r"(address));
  return address;
}

void* open_if_loaded(const char* name, bool is_running) {
  const auto open = [name] {
    void* function = remembered(dlopen_of_libc, libc_function, "dlopen");
    return reinterpret_cast<decltype(&dlopen)>(function)(name, RTLD_LAZY | RTLD_NOLOAD);
  };
  bool is_idle = true;
  void* handle = nullptr;
  under_loaders_lock([&] {
    is_idle = loader_is_idle();
    // Any other library may be one that the unfinished call has only half loaded.
    const auto is_whole = [&](const link_map& one) {
      return goes_by(one, name) && (is_running || was_loaded_at_the_start(one));
    };
    if (is_idle || find_library(is_whole) == nullptr) return;
    const LoaderShownIdle shown_idle;
    handle = open();
  });
  return is_idle ? open() : handle;
}

void* symbol_in_scope_of(const void* caller, const char* name) {
  Dl_info library{};
  if (dladdr(caller, &library) == 0) return nullptr;
  void* handle = open_if_loaded(library.dli_fname, true);
  if (handle == nullptr) return nullptr;
  void* address = libc_dlsym()(handle, name);
  // A wrapper has not seen the library opened, so it must not see it closed.
  void* close = remembered(dlclose_of_libc, libc_function, "dlclose");
  reinterpret_cast<decltype(&dlclose)>(close)(handle);
  return address;
}

const link_map* library_at(const void* address) {
  Dl_info unused{};
  void* library = nullptr;
  return dladdr1(address, &unused, &library, RTLD_DL_LINKMAP) != 0 ? static_cast<link_map*>(library)
                                                                   : nullptr;
}

// Opens a reference that is never closed.
void keep_loaded(const void* address) {
  if (const link_map* library = library_at(address)) open_if_loaded(library->l_name);
}

bool is_function(const void* address) {
  Dl_info library{};
  void* entry = nullptr;
  if (address == nullptr || dladdr1(address, &library, &entry, RTLD_DL_SYMENT) == 0) return false;
  return entry == nullptr || ELF64_ST_TYPE(static_cast<const Elf64_Sym*>(entry)->st_info) != STT_OBJECT;
}

// Sanitizer runtimes get here before their own string functions work.
bool is_driver_like(const char* name) {
  return name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
}

bool another_copy_comes_first() {
  void* first = libc_dlsym()(RTLD_DEFAULT, "cupool_version");
  return first != nullptr && first != reinterpret_cast<void*>(&cupool_version);
}

}  // namespace cupool
