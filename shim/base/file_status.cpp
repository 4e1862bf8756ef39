#include "shim/base/file_status.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "pool/base/system.h"
#include "shim/base/no_cancellation.h"

namespace cupool {
namespace {

FileStatus status_at(int folder, const char* path, int flags) {
  struct stat status {};
  return syscall(SYS_newfstatat, folder, path, &status, flags) == 0 ? FileStatus(status) : std::nullopt;
}

}  // namespace

FileStatus status_of(int file) { return status_at(file, "", AT_EMPTY_PATH); }

FileStatus status_of(const std::string& path, int flags) {
  const NoCancellation uncancelled;
  // Containers without privileges translate paths in their wrapper of open.
  const Descriptor file(open(path.c_str(), O_PATH | O_CLOEXEC | flags));
  if (file) return status_of(file.get());
  // A process with no descriptor to spare must still not take a device for a missing file.
  return errno == ENOENT ? std::nullopt
                         : status_at(AT_FDCWD, path.c_str(), flags != 0 ? AT_SYMLINK_NOFOLLOW : 0);
}

timespec wall_clock_now() {
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  return now;
}

void stamp_with_exact_time(int file) {
  const timespec now = wall_clock_now();
  const std::array access_and_change{now, now};
  syscall(SYS_utimensat, file, nullptr, access_and_change.data(), 0);
}

}  // namespace cupool
