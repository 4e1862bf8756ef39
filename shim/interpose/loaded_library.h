// A loaded library or program, read from its dynamic section.
//
// This runs while the loader relocates libraries, so it calls nothing; see libc.h.
#pragma once

#include <link.h>

#include <span>

#include "shim/interpose/names.h"

namespace cupool {

template <typename T>
T* at(Elf64_Addr address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class LoadedLibrary {
 public:
  explicit LoadedLibrary(const link_map& library) : map_(&library) {}

  bool operator==(const LoadedLibrary&) const = default;

  [[nodiscard]] const char* path() const { return map_->l_name; }
  // The loader adds this to each address in the library's tables.
  [[nodiscard]] Elf64_Addr base() const { return map_->l_addr; }

  // Whether it is the library that a dependency of this name means.
  [[nodiscard]] bool goes_by(const char* name) const;
  [[nodiscard]] bool depends_on(const LoadedLibrary& other) const;

  [[nodiscard]] std::span<Elf64_Sym> symbols() const;
  [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const { return strings() + symbol.st_name; }
  [[nodiscard]] void* address_of(const Elf64_Sym& symbol) const { return at<void>(base() + symbol.st_value); }
  // Its own definition of `name`, or null.
  [[nodiscard]] Elf64_Sym* entry_of(const char* name) const;
  [[nodiscard]] void* definition_of(const char* name) const;

  // Calls visit(slot) for each word in which the loader may store the address of another library's function.
  template <typename Visit>
  void for_each_address_slot(Visit visit) const {
    for (const Elf64_Rela& relocation : data_relocations()) {
      if (stores_an_address(relocation)) visit(slot_of(relocation));
    }
    for (const Elf64_Rela& relocation : call_relocations()) {
      if (stores_an_address(relocation)) visit(slot_of(relocation));
    }
  }
  // Whether it takes the address of `name`, and the loader has stored none yet.
  [[nodiscard]] bool awaits(const char* name) const;
  // The word through which it calls `name`, if it also takes that address and the loader has stored it.
  // Otherwise null.
  [[nodiscard]] void** call_slot_of(const char* name) const;
  // Linkers put the symbols before the relocations, and the code after them.
  [[nodiscard]] bool has_only_tables_before(Elf64_Addr address) const;

 private:
  static bool stores_an_address(const Elf64_Rela& relocation);

  [[nodiscard]] void** slot_of(const Elf64_Rela& relocation) const {
    return at<void*>(base() + relocation.r_offset);
  }
  [[nodiscard]] const Elf64_Rela* data_relocation_of(const char* name) const;
  // Without those that only add the base.
  [[nodiscard]] std::span<const Elf64_Rela> data_relocations() const;
  [[nodiscard]] std::span<const Elf64_Rela> call_relocations() const;
  [[nodiscard]] const char* strings() const { return table<char>(DT_STRTAB); }
  [[nodiscard]] Elf64_Xword value(Elf64_Sxword tag, std::size_t skipped = 0) const;
  // The loader makes these addresses absolute, unless the section is read-only. The base is negative for a
  // library that lies below the address that it was linked for.
  template <typename T>
  [[nodiscard]] T* table(Elf64_Sxword tag) const {
    const Elf64_Addr address = value(tag);
    const bool is_relative =
        address != 0 && static_cast<Elf64_Sxword>(address) < static_cast<Elf64_Sxword>(base());
    return at<T>(is_relative ? address + base() : address);
  }

  const link_map* map_;
};

}  // namespace cupool
