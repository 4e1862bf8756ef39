#include "shim/interpose/loaded_library.h"

namespace cupool {
namespace {

// A DT_GNU_HASH table. After its header, it has a Bloom filter, the first symbol of each bucket, and a word
// for each hashed symbol that is odd at a bucket's end.
class HashTable {
 public:
  explicit HashTable(const Elf64_Word* table)
      : first_hashed_(table[1]),
        buckets_(table + kHeaderWords + table[2] * (sizeof(Elf64_Xword) / sizeof(Elf64_Word)), table[0]) {}

  // The first symbol of the bucket for `name`, or STN_UNDEF if that is empty.
  [[nodiscard]] Elf64_Word bucket_of(const char* name) const {
    Elf64_Word hash = 5381;  // The format prescribes Bernstein's hash.
    for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
    return buckets_.empty() ? STN_UNDEF : buckets_[hash % buckets_.size()];
  }

  [[nodiscard]] Elf64_Word end_of_bucket(Elf64_Word symbol) const {
    if (symbol == STN_UNDEF) return STN_UNDEF;
    const Elf64_Word* words = buckets_.data() + buckets_.size();
    while (words[symbol - first_hashed_] % 2 == 0) ++symbol;
    return symbol + 1;
  }

  [[nodiscard]] Elf64_Word end_of_symbols() const {
    Elf64_Word last_bucket = STN_UNDEF;
    for (const Elf64_Word bucket : buckets_) last_bucket = bucket > last_bucket ? bucket : last_bucket;
    return end_of_bucket(last_bucket);
  }

 private:
  static constexpr std::size_t kHeaderWords = 4;

  Elf64_Word first_hashed_;
  std::span<const Elf64_Word> buckets_;
};

// The hash of a DT_HASH table, the older kind. That has the numbers of buckets and of symbols, the first
// symbol of each bucket, and the next symbol of each symbol.
Elf64_Word older_hash(const char* name) {
  constexpr Elf64_Word kTopDigit = 0xF000'0000;
  Elf64_Word hash = 0;
  for (; *name != '\0'; ++name) {
    hash = hash * 16 + static_cast<unsigned char>(*name);
    hash = (hash ^ ((hash & kTopDigit) >> 24)) & ~kTopDigit;
  }
  return hash;
}

const char* file_name(const char* path) {
  const char* name = path;
  for (; *path != '\0'; ++path) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

}  // namespace

bool LoadedLibrary::goes_by(const char* name) const {
  const Elf64_Xword soname = value(DT_SONAME);
  return (soname != 0 && is_same_name(strings() + soname, name)) ||
         is_same_name(file_name(path()), file_name(name));
}

bool LoadedLibrary::depends_on(const LoadedLibrary& other) const {
  for (std::size_t index = 0; value(DT_NEEDED, index) != 0; ++index) {
    if (other.goes_by(strings() + value(DT_NEEDED, index))) return true;
  }
  return false;
}

std::span<Elf64_Sym> LoadedLibrary::symbols() const {
  auto* first = table<Elf64_Sym>(DT_SYMTAB);
  if (const auto* hashed = table<Elf64_Word>(DT_GNU_HASH)) return {first, HashTable(hashed).end_of_symbols()};
  const auto* older_table = table<Elf64_Word>(DT_HASH);
  return {first, older_table != nullptr ? older_table[1] : 0};
}

Elf64_Sym* LoadedLibrary::entry_of(const char* name) const {
  auto* all = table<Elf64_Sym>(DT_SYMTAB);
  const auto is_wanted = [&](Elf64_Word symbol) {
    return all[symbol].st_shndx != SHN_UNDEF && is_same_name(name, name_of(all[symbol]));
  };
  if (const auto* hashed = table<Elf64_Word>(DT_GNU_HASH)) {
    const Elf64_Word first = HashTable(hashed).bucket_of(name);
    const Elf64_Word end = HashTable(hashed).end_of_bucket(first);
    for (Elf64_Word symbol = first; symbol < end; ++symbol) {
      if (is_wanted(symbol)) return all + symbol;
    }
  } else if (const auto* older = table<Elf64_Word>(DT_HASH); older != nullptr && older[0] != 0) {
    const Elf64_Word* buckets = older + 2;
    const Elf64_Word* next = buckets + older[0];
    for (Elf64_Word symbol = buckets[older_hash(name) % older[0]]; symbol != STN_UNDEF;
         symbol = next[symbol]) {
      if (is_wanted(symbol)) return all + symbol;
    }
  }
  return nullptr;
}

void* LoadedLibrary::definition_of(const char* name) const {
  const Elf64_Sym* entry = entry_of(name);
  return entry != nullptr ? address_of(*entry) : nullptr;
}

const Elf64_Rela* LoadedLibrary::data_relocation_of(const char* name) const {
  const auto* all = table<Elf64_Sym>(DT_SYMTAB);
  const char* names = strings();
  for (const Elf64_Rela& relocation : data_relocations()) {
    if (stores_an_address(relocation) &&
        is_same_name(name, names + all[ELF64_R_SYM(relocation.r_info)].st_name))
      return &relocation;
  }
  return nullptr;
}

bool LoadedLibrary::awaits(const char* name) const {
  const Elf64_Rela* relocation = data_relocation_of(name);
  return relocation != nullptr && *slot_of(*relocation) == nullptr;
}

void** LoadedLibrary::call_slot_of(const char* name) const {
  const Elf64_Rela* taken = data_relocation_of(name);
  if (taken == nullptr || *slot_of(*taken) == nullptr) return nullptr;
  for (const Elf64_Rela& call : call_relocations()) {
    if (ELF64_R_SYM(call.r_info) == ELF64_R_SYM(taken->r_info)) return slot_of(call);
  }
  return nullptr;
}

bool LoadedLibrary::has_only_tables_before(Elf64_Addr address) const {
  return at<const Elf64_Rela>(address) <= data_relocations().data();
}

bool LoadedLibrary::stores_an_address(const Elf64_Rela& relocation) {
  const Elf64_Xword type = ELF64_R_TYPE(relocation.r_info);
#ifdef __x86_64__
  return type == R_X86_64_GLOB_DAT || type == R_X86_64_JUMP_SLOT || type == R_X86_64_64 ||
         type == R_X86_64_IRELATIVE;
#else
  return type == R_AARCH64_GLOB_DAT || type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_ABS64 ||
         type == R_AARCH64_IRELATIVE;
#endif
}

std::span<const Elf64_Rela> LoadedLibrary::data_relocations() const {
  const std::span all(table<const Elf64_Rela>(DT_RELA), value(DT_RELASZ) / sizeof(Elf64_Rela));
  return all.subspan(value(DT_RELACOUNT) < all.size() ? value(DT_RELACOUNT) : all.size());
}

std::span<const Elf64_Rela> LoadedLibrary::call_relocations() const {
  return {table<const Elf64_Rela>(DT_JMPREL), value(DT_PLTRELSZ) / sizeof(Elf64_Rela)};
}

Elf64_Xword LoadedLibrary::value(Elf64_Sxword tag, std::size_t skipped) const {
  for (const Elf64_Dyn* entry = map_->l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag && skipped-- == 0) return entry->d_un.d_val;
  }
  return 0;
}

}  // namespace cupool
