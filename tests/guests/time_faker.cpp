// Wraps the functions for file times, as libfaketime does, and like it cannot answer after its destructor.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

namespace {

bool is_unloaded = false;

[[gnu::destructor]] void at_unload() { is_unloaded = true; }

int status_at(int folder, const char* path, struct stat* status, int flags) {
  if (is_unloaded) std::abort();
  return static_cast<int>(syscall(SYS_newfstatat, folder, path, status, flags));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {
int stat(const char* path, struct stat* status) noexcept { return status_at(AT_FDCWD, path, status, 0); }
int fstat(int file, struct stat* status) noexcept { return status_at(file, "", status, AT_EMPTY_PATH); }
int lstat(const char* path, struct stat* status) noexcept {
  return status_at(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
