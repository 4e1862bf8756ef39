// For builds with ThreadSanitizer. It does not see mremap, and would report a race with the last user of the
// new address. So this one moves the pages to a place that it has seen being mapped.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
extern "C" void* mremap(void* old, std::size_t old_size, std::size_t size, int flags, ...) noexcept {
  void* place = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (place == MAP_FAILED) return place;
  return reinterpret_cast<void*>(syscall(SYS_mremap, old, old_size, size, flags | MREMAP_FIXED, place));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
