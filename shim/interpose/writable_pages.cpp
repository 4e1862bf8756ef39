#include "shim/interpose/writable_pages.h"

#include "shim/interpose/libc.h"

namespace cupool {
namespace {

Elf64_Addr page_of(Elf64_Addr address) {
  return address - address % static_cast<Elf64_Addr>(libc.getpagesize());
}

int rights_at(const LoadedLibrary& library, Elf64_Addr address) {
  int rights = PROT_READ;
  for (const Elf64_Phdr& segment : library.segments()) {
    const Elf64_Addr start = library.base() + segment.p_vaddr;
    const Elf64_Addr end = start + segment.p_memsz;
    // The loader makes the whole pages of this part read-only after it has relocated them.
    if (segment.p_type == PT_GNU_RELRO && page_of(start) <= address && address < page_of(end))
      return PROT_READ;
    if (segment.p_type != PT_LOAD || address < start || address >= end) continue;
    rights |=
        ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) | ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  }
  return rights;
}

}  // namespace

WritablePages::WritablePages(const LoadedLibrary& library, const void* part, std::size_t size) {
  const auto start = reinterpret_cast<Elf64_Addr>(part);
  const Elf64_Addr end = page_of(start + size + static_cast<Elf64_Addr>(libc.getpagesize()) - 1);
  pages_ = at<void>(page_of(start));
  size_ = end - page_of(start);
  rights_ = rights_at(library, start);
  // Older linkers put the tables in the segment of the code. SELinux and systemd can forbid changed pages to
  // be executable, and these need not be.
  if (library.has_only_tables_before(end)) rights_ &= ~PROT_EXEC;
  is_writable_ = (rights_ & PROT_WRITE) != 0 || libc.mprotect(pages_, size_, rights_ | PROT_WRITE) == 0;
}

WritablePages::~WritablePages() {
  if (is_writable_ && (rights_ & PROT_WRITE) == 0) libc.mprotect(pages_, size_, rights_);
}

}  // namespace cupool
