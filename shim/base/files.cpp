#include "shim/base/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "config/path_pattern.h"
#include "pool/base/spin_lock.h"
#include "pool/base/system.h"
#include "shim/base/file_status.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/signals_held.h"

namespace cupool {
namespace {

int write_until_done(int descriptor, std::string_view text) {
  constexpr int kPatienceMs = 2000;
  while (!text.empty()) {
    // MemorySanitizer's write would take the text for uninitialized, since cupool is not built with it.
    const ssize_t written = syscall(SYS_write, descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd wanted{descriptor, POLLOUT, 0};
      if (poll(&wanted, 1, kPatienceMs) == 0) return EAGAIN;
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

// A file that takes the place of `path` must be open to no one who could not read that.
void take_over_permissions(int file, const std::string& path) {
  const FileStatus old = status_of(path, O_NOFOLLOW);
  if (!old || !S_ISREG(old->st_mode)) return;
  mode_t mode = old->st_mode & DEFFILEMODE;
  // Another user's file says nothing about who may read this user's report.
  if (const FileStatus own = status_of(file); own && old->st_uid != geteuid()) mode &= own->st_mode;
  if (fchown(file, static_cast<uid_t>(-1), old->st_gid) != 0) mode &= ~static_cast<mode_t>(S_IRWXG);
  fchmod(file, mode);
}

bool is_descriptor_alias(const std::string& path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
}

int write_and_stamp(int file, std::string_view text) {
  const int error = write_all(file, text);
  if (const FileStatus status = status_of(file); status && S_ISREG(status->st_mode))
    stamp_with_exact_time(file);
  return error;
}

// Calls `choose_path`, which may change the output's path, once the text is safely in a temporary file.
template <typename ChoosePath>
int write_then_rename(OutputFile& output, std::string_view text, ChoosePath choose_path) {
  const std::string temporary = output.path + '.' + std::to_string(gettid()) + ".tmp";
  unlink(temporary.c_str());
  int error = 0;
  FileMark mark;
  {
    const Descriptor file(open(temporary.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file) return errno;
    // A file system without permissions refuses, and has none to widen.
    take_over_permissions(file.get(), output.path);
    error = write_and_stamp(file.get(), text);
    mark = FileMark(file.get());
  }
  try {
    if (error == 0) choose_path();
  } catch (const std::bad_alloc&) {
    error = ENOMEM;
  }
  if (error == 0 && std::rename(temporary.c_str(), output.path.c_str()) != 0) error = errno;
  if (error == 0) {
    output.mark = std::move(mark);
  } else {
    unlink(temporary.c_str());
  }
  return error;
}

bool is_taken(const std::string& path, timespec since) {
  // First, because a writer that ends or moves on to a new file leaves a later time behind.
  if (FileMark::is_on(path)) return true;
  const FileStatus status = status_of(path, O_NOFOLLOW);
  if (!status) return false;
  const bool written_since =
      status->st_size != 0 &&
      std::tie(status->st_mtim.tv_sec, status->st_mtim.tv_nsec) > std::tie(since.tv_sec, since.tv_nsec);
  return written_since || S_ISLNK(status->st_mode);
}

}  // namespace

int write_all(int descriptor, std::string_view text) noexcept {
  const int saved_errno = errno;
  const NoCancellation uncancelled;
  sigset_t raised;
  sigemptyset(&raised);
  sigaddset(&raised, SIGPIPE);
  sigaddset(&raised, SIGXFSZ);
  const SignalsHeld held(raised);
  const int error = write_until_done(descriptor, text);
  const timespec no_wait{};
  if (error == EPIPE || error == EFBIG) sigtimedwait(&raised, nullptr, &no_wait);
  errno = saved_errno;
  return error;
}

std::string through_own_link(const std::string& path) {
  if (is_descriptor_alias(path)) return path;
  const FileStatus link = status_of(path, O_NOFOLLOW);
  std::array<char, PATH_MAX> resolved{};
  const bool follows = link && S_ISLNK(link->st_mode) && (link->st_uid == geteuid() || link->st_uid == 0);
  return follows && realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
}

bool written_in_place(const std::string& path) {
  if (is_descriptor_alias(path)) return true;
  const FileStatus status = status_of(path, O_NOFOLLOW);
  return status && !S_ISREG(status->st_mode) && !S_ISLNK(status->st_mode);
}

int append_to_file(const std::string& path, std::string_view text) {
  const NoCancellation uncancelled;
  const int no_link = is_descriptor_alias(path) ? 0 : O_NOFOLLOW;
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | no_link));
  return file ? write_and_stamp(file.get(), text) : errno;
}

int replace_file(OutputFile& output, std::string_view text) {
  const NoCancellation uncancelled;
  if (written_in_place(output.path)) return append_to_file(output.path, text);
  return write_then_rename(output, text, [] {});
}

int claim_file(OutputFile& output, std::string_view text, timespec since) {
  constexpr int kLockTries = 500;
  const NoCancellation uncancelled;
  std::string& path = output.path;
  if (written_in_place(path)) return append_to_file(path, text);

  const std::string folder = path.substr(0, path.rfind('/') + 1) + '.';
  const Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const int error = write_then_rename(output, text, [&] {
    for (int tries = 0;
         tries < kLockTries && flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
      nap(std::chrono::milliseconds(1));
    }
    if (is_taken(path, since)) path = tag_path(path, std::to_string(getpid()));
  });
  // A child forked meanwhile shares the lock, so closing is not enough.
  if (lock) flock(lock.get(), LOCK_UN);
  return error;
}

std::string read_small_file(const std::string& path) {
  const NoCancellation uncancelled;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 8192> text{};
  const ssize_t length = file ? read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), length > 0 ? static_cast<std::size_t>(length) : 0};
}

}  // namespace cupool
