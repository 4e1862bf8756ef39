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
  [[nodiscard]] const Elf64_Sym* symbols() const { return table<Elf64_Sym>(DT_SYMTAB); }
  // A symbol's st_name is an offset from here.
  [[nodiscard]] const char* strings() const { return table<char>(DT_STRTAB); }
  // Its own definition of `name`, or null.
  [[nodiscard]] void* definition_of(const char* name) const;
  [[nodiscard]] const Elf64_Sym* entry_of(const char* name) const;
  // The file name of its `index`th direct dependency, or null past the last.
  [[nodiscard]] const char* dependency(std::size_t index) const;
  // Empty if it has none.
  [[nodiscard]] const char* soname() const { return strings() + value(DT_SONAME); }
  // Whether the function that runs before its constructors may have code at `address`.
  [[nodiscard]] bool has_start_code_at(const void* address) const;
  // The loader fills this in for the main program. Null if there is none.
  [[nodiscard]] r_debug* record_for_debuggers() const { return at<r_debug>(value(DT_DEBUG)); }

 private:
  [[nodiscard]] Elf64_Xword value(Elf64_Sxword tag, std::size_t skipped = 0) const;
  // The loader makes these addresses absolute, unless the section is read-only. The base is negative for a
  // library that lies below the address that it was linked for.
  template <typename T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const Elf64_Addr address = value(tag);
    const bool is_relative =
        address != 0 && static_cast<Elf64_Sxword>(address) < static_cast<Elf64_Sxword>(base_);
    return at<T>(is_relative ? address + base_ : address);
  }

  Elf64_Addr base_;
  const Elf64_Dyn* dynamic_ = nullptr;
};

// Whether the library is the one that a dependency of this name means.
bool goes_by(const link_map& library, std::string_view dependency);

}  // namespace cupool
