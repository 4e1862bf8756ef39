#include "shim/interpose/variables.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "pool/base/spin_lock.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/pages.h"
#include "shim/interpose/exports.h"
#include "shim/interpose/library_walks.h"
#include "shim/interpose/loaded_library.h"
#include "shim/interpose/loader.h"

namespace cupool {
namespace {

#ifdef __x86_64__
constexpr Elf64_Xword kCopyRelocation = R_X86_64_COPY;
#else
constexpr Elf64_Xword kCopyRelocation = R_AARCH64_COPY;
#endif

struct Reference {
  const char* name = nullptr;
  Elf64_Addr slot = 0;
  // The slot is a program's own copy of the variable, which the loader fills with the initial value.
  bool is_copy = false;

  [[nodiscard]] void* value_if_bound_to(void* definition) const {
    return is_copy ? *static_cast<void**>(definition) : definition;
  }
};

bool is_misbound(const Reference& reference) {
  const std::optional<Symbol> hooked = hooked_symbol(reference.name);
  if (!hooked || *at<void*>(reference.slot) != reference.value_if_bound_to(export_of(*hooked))) return false;
  return nullptr != find_library([&](const link_map& library) {
           const Elf64_Sym* entry = LoadedLibrary(library).entry_of(reference.name);
           return entry != nullptr && ELF64_ST_TYPE(entry->st_info) == STT_OBJECT;
         });
}

bool is_read_only(Elf64_Addr slot) {
  return any_program_headers([slot](const dl_phdr_info& library) {
    return std::ranges::any_of(std::span(library.dlpi_phdr, library.dlpi_phnum), [&](const Elf64_Phdr& part) {
      const Elf64_Addr start = library.dlpi_addr + part.p_vaddr;
      return part.p_type == PT_GNU_RELRO && slot >= host_page_of(start) &&
             slot < host_page_of(start + part.p_memsz);
    });
  });
}

bool rebind(const Reference& reference) {
  const NoCancellation uncancelled;
  void* variable = symbol_after_cupool(reference.name);
  if (variable == nullptr || is_function(variable))
    variable = symbol_in_scope_of(at<void>(reference.slot), reference.name);
  dlerror();
  if (variable == nullptr || is_function(variable)) return false;
  const bool read_only = is_read_only(reference.slot);
  static constinit SpinLock lock;
  const Locked locked(lock);
  void* page = at<void>(host_page_of(reference.slot));
  if (read_only && mprotect(page, host_page_size(), PROT_READ | PROT_WRITE) != 0) return false;
  *at<void*>(reference.slot) = reference.value_if_bound_to(variable);
  if (read_only) mprotect(page, host_page_size(), PROT_READ);
  return true;
}

// False if it has found nothing to change.
bool rebind_in(const link_map& loaded) {
  const LoadedLibrary library(loaded);
  bool changed = false;
  for (const Elf64_Rela& relocation : library.symbol_relocations()) {
    const Elf64_Sym& symbol = library.symbol(ELF64_R_SYM(relocation.r_info));
    // A reference has no type if the linker has seen no definition.
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || !is_driver_like(library.name_of(symbol))) continue;
    const Reference reference{library.name_of(symbol), library.base() + relocation.r_offset,
                              ELF64_R_TYPE(relocation.r_info) == kCopyRelocation};
    if (is_misbound(reference) && rebind(reference)) changed = true;
  }
  return changed;
}

void do_nothing() {}

// Call during the start of the process, or of cupool, when no library can be unloaded.
void* next_start_function() {
  for (const link_map* library = own_library().l_next; library != nullptr; library = library->l_next) {
    if (void* found = LoadedLibrary(*library).definition_of("__gmon_start__")) return found;
  }
  return reinterpret_cast<void*>(&do_nothing);
}

}  // namespace

void rebind_variables(const void* caller) noexcept {
  // Libraries make hundreds of look-ups in a row.
  static constinit thread_local const Elf64_Dyn* known_clean = nullptr;
  const link_map* library = library_at(caller);
  if (library == nullptr || library->l_ld == known_clean) return;
  if (!rebind_in(*library)) {
    known_clean = library->l_ld;
    return;
  }
  find_library([](const link_map& other) {
    rebind_in(other);
    return false;
  });
}

}  // namespace cupool

// The start files of every library call __gmon_start__, which gprof may define, just before its constructors.
// loader_entries.S exports that name, and jumps to the function that this gives.
extern "C" [[gnu::used]] void* cupool_route_library_start(void* /*unused*/, void* /*unused*/,
                                                          void* /*unused*/, const void* caller) {
  using namespace cupool;
  static constinit void* next = nullptr;
  if (next == nullptr) {
    next = next_start_function();
    // The program starts last, but the constructors of its libraries use its copies of their variables.
    rebind_in(main_program());
  }
  if (const link_map* library = library_at(caller)) rebind_in(*library);
  return next;
}
