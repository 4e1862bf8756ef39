#include "shim/interpose/variables.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <span>
#include <vector>

#include "pool/spin_lock.h"
#include "shim/interpose/driver.h"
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
  bool read_only = false;
};

template <typename T>
T* at(Elf64_Addr address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A loaded library, as far as its dynamic section describes it.
class Library {
 public:
  Library(Elf64_Addr base, const Elf64_Dyn* dynamic) : base_(base), dynamic_(dynamic) {}

  [[nodiscard]] std::vector<Reference> misbound() const {
    const std::span relocations(table<Elf64_Rela>(DT_RELA), value(DT_RELASZ) / sizeof(Elf64_Rela));
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = table<char>(DT_STRTAB);
    const std::size_t nameless = std::min(relocations.size(), value(DT_RELACOUNT));
    std::vector<Reference> found;
    for (const Elf64_Rela& relocation : relocations.subspan(nameless)) {
      // There the slot is the variable itself, which may rightly hold a hook.
      if (ELF64_R_TYPE(relocation.r_info) == kCopyRelocation) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      const char* name = names + symbol.st_name;
      if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || !is_driver_like(name)) continue;
      const std::optional<Symbol> hooked = hooked_symbol(name);
      const Elf64_Addr slot = base_ + relocation.r_offset;
      if (hooked && *at<void*>(slot) == hook_of(*hooked)) found.push_back({name, slot});
    }
    return found;
  }

 private:
  [[nodiscard]] Elf64_Xword value(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }
  // The loader makes these addresses absolute, unless the section is read-only.
  template <typename T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    return at<T>(value(tag) < base_ ? value(tag) + base_ : value(tag));
  }

  Elf64_Addr base_;
  const Elf64_Dyn* dynamic_;
};

Elf64_Addr page_size() { return static_cast<Elf64_Addr>(getpagesize()); }
Elf64_Addr page_of(Elf64_Addr address) { return address / page_size() * page_size(); }

// Runs under a lock of the loader's, so it must not call the loader.
int collect_misbound(dl_phdr_info* library, std::size_t /*size*/, void* all) {
  Elf64_Addr dynamic = 0;
  Elf64_Addr protected_start = 0;
  Elf64_Addr protected_end = 0;
  for (const Elf64_Phdr& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const Elf64_Addr start = library->dlpi_addr + header.p_vaddr;
    if (header.p_type == PT_DYNAMIC) dynamic = start;
    if (header.p_type != PT_GNU_RELRO) continue;
    protected_start = page_of(start);
    protected_end = page_of(start + header.p_memsz);
  }
  try {
    for (Reference& reference : Library(library->dlpi_addr, at<Elf64_Dyn>(dynamic)).misbound()) {
      reference.read_only = reference.slot >= protected_start && reference.slot < protected_end;
      static_cast<std::vector<Reference>*>(all)->push_back(reference);
    }
  } catch (const std::bad_alloc&) {
    return 1;
  }
  return 0;
}

void rebind(const Reference& reference) {
  void* variable = symbol_after_cupool(reference.name);
  if (variable == nullptr || is_function(variable))
    variable = symbol_in_scope_of(at<void>(reference.slot), reference.name);
  if (variable == nullptr || is_function(variable)) return;
  static constinit SpinLock lock;
  const Locked locked(lock);
  void* page = at<void>(page_of(reference.slot));
  if (reference.read_only && mprotect(page, page_size(), PROT_READ | PROT_WRITE) != 0) return;
  *at<void*>(reference.slot) = variable;
  if (reference.read_only) mprotect(page, page_size(), PROT_READ);
}

}  // namespace

void rebind_variables(const void* caller) noexcept {
  // Libraries make hundreds of look-ups in a row.
  static constinit thread_local const Elf64_Dyn* known_clean = nullptr;
  Dl_info unused{};
  void* entry = nullptr;
  if (dladdr1(caller, &unused, &entry, RTLD_DL_LINKMAP) == 0) return;
  const auto* library = static_cast<const link_map*>(entry);
  try {
    if (library->l_ld == known_clean || Library(library->l_addr, library->l_ld).misbound().empty()) {
      known_clean = library->l_ld;
      return;
    }
  } catch (const std::bad_alloc&) {
    return;
  }
  // Only now, because a forked child can find the lock of dl_iterate_phdr taken for good.
  std::vector<Reference> found;
  dl_iterate_phdr(&collect_misbound, &found);
  std::ranges::for_each(found, rebind);
}

}  // namespace cupool
