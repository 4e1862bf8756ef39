// The process's own pages, by address.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "pool/base/address.h"

namespace cupool {

inline void* as_pointer(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline Address as_address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

// For code that takes both the host's pointers and the driver's.
inline Address as_address(unsigned long long pointer) { return pointer; }

inline Bytes host_page_size() { return static_cast<Bytes>(getpagesize()); }
inline Address host_page_of(Address address) { return address - address % host_page_size(); }

inline Range whole_pages_of(Range range) {
  const Bytes lead = range.base % host_page_size();
  return {range.base - lead, round_up(lead + range.size, host_page_size())};
}

// madvise() for the pages of a range that may start inside one.
inline bool advise_pages(Range range, int advice) {
  const Range pages = whole_pages_of(range);
  return madvise(as_pointer(pages.base), pages.size, advice) == 0;
}

// Does what a read or a write of each page would, but where that would raise a signal, gives false. It always
// does before Linux 5.14.
inline bool map_pages(Range range, bool for_writing) {
  // MADV_POPULATE_READ and MADV_POPULATE_WRITE, which older headers lack.
  constexpr int kPopulateRead = 22;
  constexpr int kPopulateWrite = 23;
  return advise_pages(range, for_writing ? kPopulateWrite : kPopulateRead);
}

inline bool is_in_memory(Address address) {
  unsigned char state = 0;
  return mincore(as_pointer(host_page_of(address)), 1, &state) == 0 && (state & 1) != 0;
}

}  // namespace cupool
