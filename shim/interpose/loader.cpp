#include "shim/interpose/loader.h"

#include <dlfcn.h>

#include "cupool.h"

namespace cupool {
namespace {

#if defined(__x86_64__)
constexpr const char* kFirstDlsymVersion = "GLIBC_2.2.5";
#elif defined(__aarch64__)
constexpr const char* kFirstDlsymVersion = "GLIBC_2.17";
#else
#error "cupool supports x86-64 and aarch64"
#endif

// Builtins, because the linker may pick a sanitized copy of std::atomic's functions.
template <typename Find>
Dlsym remembered(void*& slot, Find find) {
  if (__atomic_load_n(&slot, __ATOMIC_RELAXED) == nullptr) __atomic_store_n(&slot, find(), __ATOMIC_RELAXED);
  return reinterpret_cast<Dlsym>(__atomic_load_n(&slot, __ATOMIC_RELAXED));
}

constinit void* found_in_libc = nullptr;
constinit void* found_next = nullptr;
constinit void* found_dlopen = nullptr;

}  // namespace

Dlsym libc_dlsym() {
  return remembered(found_in_libc, [] {
    // Before glibc 2.34 it is in libdl, which a program may load ahead of cupool.
    void* next = dlvsym(RTLD_NEXT, "dlsym", kFirstDlsymVersion);
    return next != nullptr ? next : dlvsym(RTLD_DEFAULT, "dlsym", kFirstDlsymVersion);
  });
}

Dlsym next_dlsym() {
  return remembered(found_next, [] {
    void* next = symbol_after_cupool("dlsym");
    return next != nullptr ? next : reinterpret_cast<void*>(libc_dlsym());
  });
}

void* next_dlopen() {
  return reinterpret_cast<void*>(remembered(found_dlopen, [] {
    void* next = symbol_after_cupool("dlopen");
    return next != nullptr ? next : dlvsym(RTLD_DEFAULT, "dlopen", kFirstDlsymVersion);
  }));
}

bool another_dlsym_comes_first() {
  return library_at(libc_dlsym()(RTLD_DEFAULT, "dlsym")) != library_at(&found_next);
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

void* symbol_in_scope_of(const void* caller, const char* name) {
  Dl_info library{};
  if (dladdr(caller, &library) == 0) return nullptr;
  void* handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return nullptr;
  void* address = libc_dlsym()(handle, name);
  dlclose(handle);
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
  if (const link_map* library = library_at(address)) dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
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
