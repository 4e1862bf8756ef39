#include "shim/interpose/deep_binding.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>

#include "shim/base/log.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/interpose/driver.h"
#include "shim/interpose/library_start.h"
#include "shim/interpose/library_walks.h"
#include "shim/interpose/loaded_library.h"
#include "shim/interpose/loader.h"

namespace cupool {
namespace {

constinit std::atomic<bool> any_deep_binding = false;
constinit std::atomic<bool> any_unhooked_look_up = false;
// Each side sets its flag before it reads the other's, so at least one of them redirects the driver.
constinit std::atomic<bool> driver_symbols_are_known = false;

bool links_to_the_driver(const link_map& loaded) {
  const LoadedLibrary library(loaded);
  for (std::size_t at = 0; library.dependency(at) != nullptr; ++at) {
    if (std::string_view(library.dependency(at)).starts_with("libcuda.so")) return true;
  }
  return false;
}

bool driver_is_initialized() {
  int devices = 0;
  return driver::cuDeviceGetCount(&devices) != CUDA_ERROR_NOT_INITIALIZED;
}

// The loader adds a symbol's value to the base of its library, so the sum can lie in another one.
bool redirect_symbols(const dl_phdr_info& loaded, const Elf64_Phdr& part) {
  const LoadedLibrary library(loaded);
  const Range pages = whole_pages_of({library.base() + part.p_vaddr, part.p_memsz});
  const int rights = PROT_READ | ((part.p_flags & PF_X) != 0 ? PROT_EXEC : 0) |
                     ((part.p_flags & PF_W) != 0 ? PROT_WRITE : 0);
  if (mprotect(as_pointer(pages.base), pages.size, rights | PROT_WRITE) != 0) return false;
  for (std::size_t number = 0; number < kHookCount; ++number) {
    const auto symbol = static_cast<Symbol>(number);
    if (const Elf64_Sym* entry = library.entry_of(name_of(symbol)))
      at<Elf64_Sym>(as_address(entry))->st_value = as_address(stand_in_of(symbol)) - library.base();
  }
  mprotect(as_pointer(pages.base), pages.size, rights);
  return true;
}

void redirect_driver() {
  const link_map* driver = library_at(binding_of(Symbol::cuMemFree_v2).driver);
  const auto redirect = [driver](const dl_phdr_info& loaded) {
    if (LoadedLibrary(loaded) != LoadedLibrary(*driver)) return false;
    const Address table = as_address(LoadedLibrary(loaded).symbols()) - loaded.dlpi_addr;
    for (const Elf64_Phdr& part : std::span(loaded.dlpi_phdr, loaded.dlpi_phnum)) {
      if (part.p_type == PT_LOAD && table - part.p_vaddr < part.p_memsz)
        return redirect_symbols(loaded, part);
    }
    return false;
  };
  // The loader's lock keeps two threads from doing this at once.
  if (driver != nullptr && any_program_headers(redirect)) return;
  static constinit WarnOnce warn;
  warn("cannot change the driver's symbol table for a library that binds past cupool");
}

void redirect_driver_if_known() {
  const NoCancellation uncancelled;
  if (driver_symbols_are_known && active()) redirect_driver();
}

void prepare_for_library(int flags) {
  under_loaders_lock([] { note_start_of_process(); });
  if ((flags & RTLD_DEEPBIND) == 0) return;
  // Binding first shows that the new library has not had the driver's functions yet.
  driver_bound();
  any_deep_binding = true;
  redirect_driver_if_known();
}

// A runtime initializes the driver as soon as it has looked its functions up.
bool may_have_reached_the_driver() {
  return any_unhooked_look_up || driver_is_initialized() ||
         (any_deep_binding && find_library(links_to_the_driver) != nullptr);
}

}  // namespace

void cover_earlier_deep_bindings() {
  driver_symbols_are_known = true;
  if (!any_deep_binding && !any_unhooked_look_up && !another_dlsym_comes_first()) return;
  // Another thread may have finished the binding meanwhile, and have pooled blocks already.
  if (!may_have_reached_the_driver() || detail::bound) return redirect_driver();
  go_passive();
  log(LogLevel::warn,
      "a library that binds past cupool, as with RTLD_DEEPBIND, may have reached the driver first; not "
      "pooling");
}

void cover_unhooked_look_up() {
  any_unhooked_look_up = true;
  redirect_driver_if_known();
}

}  // namespace cupool

// The exports in loader_entries.S jump to the functions that these give.

// A new namespace has a driver of its own, so only the program's own namespace matters.
extern "C" [[gnu::used]] void* cupool_route_dlmopen(Lmid_t space, const char* /*path*/, int flags) {
  using namespace cupool;
  if (space == LM_ID_BASE) prepare_for_library(flags);
  return next_dlmopen();
}

extern "C" [[gnu::used]] void* cupool_route_dlopen(const char* /*path*/, int flags) {
  using namespace cupool;
  prepare_for_library(flags);
  return next_dlopen();
}
