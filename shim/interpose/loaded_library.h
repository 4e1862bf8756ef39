// A loaded library or program, read from its dynamic section. Nothing here calls the loader or runs a
// constructor.
#pragma once

#include <link.h>

#include <span>
#include <string_view>

namespace cupool {

template <typename T>
T* at(Elf64_Addr address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// strcmp() will not do: a sanitizer's runtime looks names up before its own string functions work.
inline bool is_same_name(const char* left, const char* right) {
  for (; *left == *right; ++left, ++right) {
    if (*left == '\0') return true;
  }
  return false;
}

class LoadedLibrary {
 public:
  explicit LoadedLibrary(const link_map& library) : base_(library.l_addr), dynamic_(library.l_ld) {}
  explicit LoadedLibrary(const dl_phdr_info& library);

  bool operator==(const LoadedLibrary&) const = default;

  [[nodiscard]] Elf64_Addr base() const { return base_; }
  // Those of its data relocations that may name a symbol.
  [[nodiscard]] std::span<const Elf64_Rela> symbol_relocations() const;
  [[nodiscard]] const Elf64_Sym& symbol(std::size_t index) const {
    return table<Elf64_Sym>(DT_SYMTAB)[index];
  }
  [[nodiscard]] const char* name_of(const Elf64_Sym& symbol) const { return string(symbol.st_name); }
  // Its own definition of `name`, or null.
  [[nodiscard]] void* definition_of(const char* name) const;
  [[nodiscard]] const Elf64_Sym* entry_of(const char* name) const;
  // The file name of its `index`th direct dependency, or null past the last.
  [[nodiscard]] const char* dependency(std::size_t index) const;

 private:
  [[nodiscard]] Elf64_Xword value(Elf64_Sxword tag, std::size_t skipped = 0) const;
  // The loader makes these addresses absolute, unless the section is read-only.
  template <typename T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const Elf64_Addr address = value(tag);
    return at<T>(address != 0 && address < base_ ? address + base_ : address);
  }
  [[nodiscard]] const char* string(std::size_t offset) const { return table<char>(DT_STRTAB) + offset; }

  Elf64_Addr base_;
  const Elf64_Dyn* dynamic_ = nullptr;
};

}  // namespace cupool
