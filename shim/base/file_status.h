// File status and times, straight from the kernel. Libraries that fake the time wrap libc's functions for
// these. They would mislead cupool, and can crash at the last report, which comes after their destructors.
#pragma once

#include <sys/stat.h>

#include <ctime>
#include <optional>
#include <string>

namespace cupool {

using FileStatus = std::optional<struct stat>;

FileStatus status_of(int file);
// `flags` is O_NOFOLLOW for a link's own status, or 0.
FileStatus status_of(const std::string& path, int flags);

timespec wall_clock_now();
// The kernel's own stamp is some milliseconds behind the clock, so a write could seem older than a process
// that was already running.
void stamp_with_exact_time(int file);

}  // namespace cupool
