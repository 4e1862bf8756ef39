// The mark is a lock that belongs to the open file. A mapping keeps that open after its descriptor is closed.
#include "shim/base/file_mark.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <limits>

#include "pool/base/system.h"

namespace cupool {
namespace {

// It covers a byte that no file reaches, because a lock on an SMB share would refuse writes to its range.
struct flock lock_of_type(short type) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = std::numeric_limits<off_t>::max() / 2;
  lock.l_len = 1;
  return lock;
}

}  // namespace

FileMark::FileMark(int file) {
  struct flock lock = lock_of_type(F_RDLCK);
  if (fcntl(file, F_OFD_SETLK, &lock) != 0) return;
  void* mapping = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file, 0);
  if (mapping == MAP_FAILED) return;
  mapping_.reset(mapping);
  // A forked child writes no files, and may outlive this process.
  madvise(mapping, 1, MADV_DONTFORK);
}

bool FileMark::is_on(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
  struct flock lock = lock_of_type(F_WRLCK);
  return file && fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void FileMark::Unmap::operator()(void* mapping) const { munmap(mapping, 1); }

}  // namespace cupool
