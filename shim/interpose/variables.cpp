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

Elf64_Addr page_size() { return static_cast<Elf64_Addr>(getpagesize()); }
Elf64_Addr page_of(Elf64_Addr address) { return address / page_size() * page_size(); }

std::span<const Elf64_Phdr> headers_of(const dl_phdr_info& library) {
  return {library.dlpi_phdr, library.dlpi_phnum};
}

bool contains(const dl_phdr_info& library, Elf64_Addr address) {
  return std::ranges::any_of(headers_of(library), [&](const Elf64_Phdr& header) {
    return header.p_type == PT_LOAD && address - library.dlpi_addr - header.p_vaddr < header.p_memsz;
  });
}

// The loader protects only the whole pages of that part.
bool is_protected(const dl_phdr_info& library, Elf64_Addr address) {
  return std::ranges::any_of(headers_of(library), [&](const Elf64_Phdr& header) {
    const Elf64_Addr start = library.dlpi_addr + header.p_vaddr;
    return header.p_type == PT_GNU_RELRO && address >= page_of(start) &&
           address < page_of(start + header.p_memsz);
  });
}

Elf64_Xword dynamic_value(const dl_phdr_info& library, Elf64_Sxword tag) {
  for (const Elf64_Phdr& header : headers_of(library)) {
    if (header.p_type != PT_DYNAMIC) continue;
    for (auto* entry = at<Elf64_Dyn>(library.dlpi_addr + header.p_vaddr); entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

// The loader makes these addresses absolute, unless the table is read-only.
template <typename T>
const T* dynamic_table(const dl_phdr_info& library, Elf64_Sxword tag) {
  const Elf64_Addr address = dynamic_value(library, tag);
  return at<T>(address < library.dlpi_addr ? address + library.dlpi_addr : address);
}

void add_misbound(const dl_phdr_info& library, std::vector<Reference>& found) {
  const std::span relocations(dynamic_table<Elf64_Rela>(library, DT_RELA),
                              dynamic_value(library, DT_RELASZ) / sizeof(Elf64_Rela));
  const auto* symbols = dynamic_table<Elf64_Sym>(library, DT_SYMTAB);
  const auto* names = dynamic_table<char>(library, DT_STRTAB);
  const std::size_t nameless = std::min(relocations.size(), dynamic_value(library, DT_RELACOUNT));
  for (const Elf64_Rela& relocation : relocations.subspan(nameless)) {
    const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    const char* name = names + symbol.st_name;
    if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_size > sizeof(void*) ||
        !is_driver_like(name))
      continue;
    // There the slot is the variable itself, which may rightly hold a hook.
    if (ELF64_R_TYPE(relocation.r_info) == kCopyRelocation) continue;
    const std::optional<Symbol> hooked = hooked_symbol(name);
    const Elf64_Addr slot = library.dlpi_addr + relocation.r_offset;
    if (hooked && *at<void*>(slot) == hook_of(*hooked))
      found.push_back({name, slot, is_protected(library, slot)});
  }
}

// Stops when `visit` gives true. It runs under a lock of the loader's, so it must not call the loader.
template <typename Visit>
void for_each_library(Visit visit) {
  const auto call = [](dl_phdr_info* library, std::size_t /*size*/, void* data) -> int {
    try {
      return (*static_cast<Visit*>(data))(*library);
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  dl_iterate_phdr(call, &visit);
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
  static constinit thread_local const void* checked_library = nullptr;
  static constinit thread_local unsigned long long loads_then = 0;
  std::vector<Reference> found;
  for_each_library([&](const dl_phdr_info& library) {
    if (!contains(library, reinterpret_cast<Elf64_Addr>(caller))) return false;
    if (checked_library != library.dlpi_phdr || loads_then != library.dlpi_adds) add_misbound(library, found);
    checked_library = library.dlpi_phdr;
    loads_then = library.dlpi_adds;
    return true;
  });
  if (found.empty()) return;
  found.clear();
  for_each_library([&](const dl_phdr_info& library) {
    add_misbound(library, found);
    return false;
  });
  std::ranges::for_each(found, rebind);
}

}  // namespace cupool
