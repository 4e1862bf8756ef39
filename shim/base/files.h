// File output that cannot harm the program. No descriptor stays open: the program may close and reuse any.
// None of it is a cancellation point. Each function gives 0 or an errno value.
#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "shim/base/file_mark.h"

namespace cupool {

// For as long as this exists, no other process claims the file that it has written.
struct OutputFile {
  std::string path;
  FileMark mark;
};

// Raises neither SIGPIPE nor SIGXFSZ.
int write_all(int descriptor, std::string_view text) noexcept;
int append_to_file(const std::string& path, std::string_view text);

// Where a link of this user's, or of root's, leads. Any other path stays as it is. No other function here
// writes through a link.
std::string through_own_link(const std::string& path);

// A device or a pipe, which a rename would destroy.
bool written_in_place(const std::string& path);

// Writes a temporary file and renames it into place. It keeps the permissions of a file that it replaces.
int replace_file(OutputFile& output, std::string_view text);

// Like replace_file, but leaves alone a link, and a file that another process is using or has written since
// `since`. The path then gets this process's id added.
int claim_file(OutputFile& output, std::string_view text, timespec since);

// Gives an empty string if it cannot be read.
std::string read_small_file(const std::string& path);

}  // namespace cupool
