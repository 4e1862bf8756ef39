#include "pool/base/mapping.h"

#include <sys/mman.h>

#include <bit>
#include <cerrno>
#include <new>

namespace cupool {

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

void Mapping::reserve(std::size_t bytes) {
  constexpr std::size_t kWorthHugePages = std::size_t{4} << 20;
  if (bytes <= size_) return;
  const std::size_t size = std::bit_ceil(bytes);
  void* data = data_ == nullptr
                   ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                   : mremap(data_, size_, size, MREMAP_MAYMOVE);
  if (data == MAP_FAILED) throw std::bad_alloc();
  data_ = data;
  size_ = size;
  // Records are read at random, so with many of them most of the time would go to page-table walks.
  const int saved = errno;
  if (size >= kWorthHugePages) madvise(data, size, MADV_HUGEPAGE);
  errno = saved;
}

}  // namespace cupool
