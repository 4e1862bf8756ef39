#include "shim/memory/page_state.h"

#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "shim/base/pages.h"

namespace cupool {

bool restore_access(Range range) {
  const Range pages = whole_pages_of(range);
  constexpr int kRights = PROT_READ | PROT_WRITE;
  // The first also puts the default protection key back, where there are keys.
  return pkey_mprotect(as_pointer(pages.base), pages.size, kRights, 0) == 0 ||
         mprotect(as_pointer(pages.base), pages.size, kRights) == 0;
}

void undo_locks_and_advice(Range pages) {
  syscall(SYS_munlock, pages.base, pages.size);
  for (const int advice : {MADV_DOFORK, MADV_KEEPONFORK, MADV_DODUMP}) advise_pages(pages, advice);
}

bool restore_pinned_pages(Range range) {
  if (!restore_access(range)) return false;
  undo_locks_and_advice(whole_pages_of(range));
  return for_each_run_of_pages(range, [](Range /*part*/, bool on_host) { return on_host; });
}

bool for_each_run_of_pages(Range range, const std::function<bool(Range, bool)>& visit) {
  // One byte for each page. A small block needs few, and the rest are never read.
  std::array<unsigned char, 1024> states;
  const Bytes page = host_page_size();
  const Address end = range.base + range.size;
  Address run = range.base;
  bool on_host = false;
  for (Address at = host_page_of(range.base); at < end;) {
    const Bytes bytes = std::min(end - at, states.size() * page);
    if (mincore(as_pointer(at), bytes, states.data()) != 0) return false;
    for (std::size_t number = 0; number * page < bytes; ++number, at += page) {
      const bool mapped = (states.at(number) & 1) != 0;
      if (at > run && mapped != on_host) {
        if (!visit({run, at - run}, on_host)) return false;
        run = at;
      }
      on_host = mapped;
    }
  }
  return visit({run, end - run}, on_host);
}

}  // namespace cupool
