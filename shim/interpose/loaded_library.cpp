#include "shim/interpose/loaded_library.h"

#include <algorithm>

namespace cupool {
namespace {

struct SymbolRange {
  Elf64_Word first = 0;
  Elf64_Word end = 0;
};

// The symbols that share a bucket with `name` in a DT_GNU_HASH table. After its header, the table has a Bloom
// filter, the first symbol of each bucket, and a word for each hashed symbol that is odd at a bucket's end.
SymbolRange bucket_of(const char* name, const Elf64_Word* table) {
  const Elf64_Word bucket_count = table[0];
  const Elf64_Word first_hashed = table[1];
  const std::size_t filter_bytes = table[2] * sizeof(Elf64_Xword);
  constexpr std::size_t kHeaderWords = 4;
  const Elf64_Word* buckets = table + kHeaderWords + filter_bytes / sizeof(Elf64_Word);
  const Elf64_Word* words = buckets + bucket_count;

  Elf64_Word hash = 5381;  // The format prescribes Bernstein's hash.
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  const Elf64_Word first = bucket_count != 0 ? buckets[hash % bucket_count] : STN_UNDEF;
  if (first == STN_UNDEF) return {};
  Elf64_Word last = first;
  while (words[last - first_hashed] % 2 == 0) ++last;
  return {first, last + 1};
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

bool goes_by(const link_map& library, std::string_view dependency) {
  return file_name(library.l_name) == file_name(dependency) || LoadedLibrary(library).soname() == dependency;
}

LoadedLibrary::LoadedLibrary(const dl_phdr_info& library) : base_(library.dlpi_addr) {
  for (const Elf64_Phdr& header : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
    if (header.p_type == PT_DYNAMIC) dynamic_ = at<Elf64_Dyn>(base_ + header.p_vaddr);
  }
}

std::span<const Elf64_Rela> LoadedLibrary::symbol_relocations() const {
  const std::span all(table<Elf64_Rela>(DT_RELA), value(DT_RELASZ) / sizeof(Elf64_Rela));
  const std::size_t nameless = std::min(all.size(), value(DT_RELACOUNT));
  return all.subspan(nameless);
}

void* LoadedLibrary::definition_of(const char* name) const {
  const Elf64_Sym* entry = entry_of(name);
  return entry != nullptr ? at<void>(base_ + entry->st_value) : nullptr;
}

const Elf64_Sym* LoadedLibrary::entry_of(const char* name) const {
  SymbolRange candidates;
  if (const auto* hashed = table<Elf64_Word>(DT_GNU_HASH)) {
    candidates = bucket_of(name, hashed);
  } else if (const auto* older_table = table<Elf64_Word>(DT_HASH)) {
    candidates.end = older_table[1];  // The number of symbols.
  }
  for (Elf64_Word index = candidates.first; index < candidates.end; ++index) {
    const Elf64_Sym& candidate = symbols()[index];
    if (candidate.st_shndx != SHN_UNDEF && is_same_name(name, strings() + candidate.st_name))
      return &candidate;
  }
  return nullptr;
}

const char* LoadedLibrary::dependency(std::size_t index) const {
  const Elf64_Xword offset = value(DT_NEEDED, index);
  return offset != 0 ? strings() + offset : nullptr;
}

bool LoadedLibrary::has_start_code_at(const void* address) const {
  // That function has only a few instructions. In old start files it calls a helper, which lies with the
  // other code before the function that runs at unloading.
  constexpr Elf64_Addr kLongestInit = 64;
  const Elf64_Addr offset = reinterpret_cast<Elf64_Addr>(address) - base_;
  const Elf64_Addr init = value(DT_INIT);
  return offset >= init && (offset <= init + kLongestInit || offset < value(DT_FINI));
}

Elf64_Xword LoadedLibrary::value(Elf64_Sxword tag, std::size_t skipped) const {
  for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag && skipped-- == 0) return entry->d_un.d_val;
  }
  return 0;
}

}  // namespace cupool
