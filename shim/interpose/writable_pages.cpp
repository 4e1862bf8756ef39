#include "shim/interpose/writable_pages.h"

#include "shim/interpose/libc.h"

namespace cupool {
namespace {

Elf64_Addr page_of(Elf64_Addr address) {
  return address - address % static_cast<Elf64_Addr>(libc.getpagesize());
}

struct Place {
  Elf64_Addr address = 0;
  int rights = PROT_READ;
};

// A callback of dl_iterate_phdr, which is the only source of the program headers.
int find_rights(dl_phdr_info* library, std::size_t /*size*/, void* wanted) {
  Place& place = *static_cast<Place*>(wanted);
  for (const Elf64_Phdr& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const Elf64_Addr start = library->dlpi_addr + segment.p_vaddr;
    const Elf64_Addr end = start + segment.p_memsz;
    // The loader makes the whole pages of this part read-only after it has relocated them.
    if (segment.p_type == PT_GNU_RELRO && page_of(start) <= place.address && place.address < page_of(end)) {
      place.rights = PROT_READ;
      return 1;
    }
    if (segment.p_type != PT_LOAD || place.address < start || place.address >= end) continue;
    if ((segment.p_flags & PF_W) != 0) place.rights |= PROT_WRITE;
    if ((segment.p_flags & PF_X) != 0) place.rights |= PROT_EXEC;
  }
  return 0;
}

}  // namespace

WritablePages::WritablePages(const LoadedLibrary& library, const void* part, std::size_t size) {
  const auto start = reinterpret_cast<Elf64_Addr>(part);
  const Elf64_Addr end = page_of(start + size + static_cast<Elf64_Addr>(libc.getpagesize()) - 1);
  pages_ = at<void>(page_of(start));
  size_ = end - page_of(start);
  Place place{start};
  libc.dl_iterate_phdr(&find_rights, &place);
  rights_ = place.rights;
  // Older linkers put the tables in the segment of the code. SELinux and systemd can forbid changed pages to
  // be executable, and these need not be.
  if (library.has_only_tables_before(end)) rights_ &= ~PROT_EXEC;
  is_writable_ = (rights_ & PROT_WRITE) != 0 || libc.mprotect(pages_, size_, rights_ | PROT_WRITE) == 0;
}

WritablePages::~WritablePages() {
  if (is_writable_ && (rights_ & PROT_WRITE) == 0) libc.mprotect(pages_, size_, rights_);
}

bool store_address(const LoadedLibrary& library, void** slot, void* address) {
  const WritablePages writable(library, static_cast<void*>(slot), sizeof(*slot));
  if (writable) *slot = address;
  return static_cast<bool>(writable);
}

}  // namespace cupool
