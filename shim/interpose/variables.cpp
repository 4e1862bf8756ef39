// This runs before constructors, so it calls nothing that another library commonly wraps. It opens no library
// that may still have to start, since that would run its constructors early.
#include "shim/interpose/variables.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cerrno>

#include "shim/base/pages.h"
#include "shim/interpose/exports.h"
#include "shim/interpose/library_start.h"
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
  const link_map* library = nullptr;
  const char* name = nullptr;
  void** slot = nullptr;
  // It has no type if the linker has seen no definition, and may then mean a function.
  bool has_type = false;
  // The slot is a program's own copy of the variable, which the loader fills with the initial value.
  bool is_copy = false;

  [[nodiscard]] void* value_if_bound_to(void* definition) const {
    return is_copy ? *static_cast<void**>(definition) : definition;
  }
};

template <typename Visit>
void for_each_misbound(const link_map& loaded, Visit visit) {
  const LoadedLibrary library(loaded);
  const Elf64_Sym* symbols = library.symbols();
  const char* names = library.strings();
  for (const Elf64_Rela& relocation : library.symbol_relocations()) {
    const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC || !is_driver_like(names + symbol.st_name)) continue;
    const Reference reference{
        &loaded, names + symbol.st_name, at<void*>(library.base() + relocation.r_offset),
        ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT, ELF64_R_TYPE(relocation.r_info) == kCopyRelocation};
    const std::optional<Symbol> hooked = hooked_symbol(reference.name);
    if (hooked && *reference.slot == reference.value_if_bound_to(export_of(*hooked))) visit(reference);
  }
}

bool depends_on(const link_map& library, const link_map& other) {
  const LoadedLibrary asker(library);
  for (std::size_t index = 0; asker.dependency(index) != nullptr; ++index) {
    if (goes_by(other, asker.dependency(index))) return true;
  }
  return false;
}

// The library that dlopen was called for when it loaded this one.
const link_map* opener_of(const link_map& library) {
  const link_map* opener = &library;
  for (const link_map* earlier = library.l_prev; earlier != nullptr; earlier = earlier->l_prev) {
    if (depends_on(*earlier, *opener)) opener = earlier;
  }
  return opener;
}

// Nothing if no library in the scope defines the name, and null if the first to do so has a function.
template <typename InScope>
std::optional<void*> first_variable(const Reference& reference, InScope in_scope) {
  for (const link_map* loaded = &main_program(); loaded != nullptr; loaded = loaded->l_next) {
    const LoadedLibrary library(*loaded);
    void* definition = library.definition_of(reference.name);
    if (definition == nullptr || definition == reference.slot ||
        library.definition_of("cupool_version") != nullptr || !in_scope(*loaded))
      continue;
    return ELF64_ST_TYPE(library.entry_of(reference.name)->st_info) == STT_OBJECT ? definition : nullptr;
  }
  return std::nullopt;
}

// The loader's search, without cupool: the libraries of the start, those that were opened with RTLD_GLOBAL,
// those of the same dlopen, and older dependencies.
void* variable_meant_by(const Reference& reference) {
  const link_map& asker = *reference.library;
  std::optional<void*> found = first_variable(reference, was_loaded_at_the_start);
  if (found || was_loaded_at_the_start(asker)) return found.value_or(nullptr);

  void* global = symbol_after_cupool(reference.name);
  dlerror();
  if (global != nullptr && !is_function(global)) {
    if (library_at(global) != &asker) keep_loaded(global);
    return global;
  }
  // A reference with a type is older than that function, or it would not work without cupool either.
  if (global != nullptr && !reference.has_type) return nullptr;

  const link_map* opener = opener_of(asker);
  found = first_variable(reference, [&](const link_map& other) { return opener_of(other) == opener; });
  if (!found)
    found = first_variable(reference, [&](const link_map& other) { return depends_on(asker, other); });
  return found.value_or(nullptr);
}

// The kernel refuses even a futex operation that changes nothing, unless the page can be written.
bool is_read_only(void** slot) {
  const int change_nothing = FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0);
  return syscall(SYS_futex, slot, FUTEX_WAKE_OP_PRIVATE, 0, nullptr, slot, change_nothing) < 0;
}

bool protect(void** slot, int rights) {
  return syscall(SYS_mprotect, host_page_of(as_address(slot)), host_page_size(), rights) == 0;
}

void rebind(const Reference& reference) {
  const int programs_error = errno;
  if (void* variable = variable_meant_by(reference)) {
    const bool read_only = is_read_only(reference.slot);
    if (!read_only || protect(reference.slot, PROT_READ | PROT_WRITE))
      *reference.slot = reference.value_if_bound_to(variable);
    if (read_only) protect(reference.slot, PROT_READ);
  }
  errno = programs_error;
}

}  // namespace

void rebind_variables_of(const link_map& library) { for_each_misbound(library, rebind); }

// The scopes may have grown since a library was bound, so only a reference with a type is sure to mean a
// variable.
void rebind_variables(const void* caller) noexcept {
  // Libraries make hundreds of look-ups in a row.
  static constinit thread_local const Elf64_Dyn* known_clean = nullptr;
  const link_map* library = library_at(caller);
  if (library == nullptr || library->l_ld == known_clean) return;
  bool is_clean = true;
  for_each_misbound(*library,
                    [&](const Reference& reference) { is_clean = is_clean && !reference.has_type; });
  if (is_clean) {
    known_clean = library->l_ld;
    return;
  }
  find_library([](const link_map& other) {
    for_each_misbound(other, [](const Reference& reference) {
      if (reference.has_type) rebind(reference);
    });
    return false;
  });
}

}  // namespace cupool
