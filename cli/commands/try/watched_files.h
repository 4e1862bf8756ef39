// Finds the files that a run has written, and reads them for the comparison.
#pragma once

#include <filesystem>
#include <map>

#include "cli/commands/try/output.h"
#include "config/settings.h"

namespace cupool::cli::trying {

struct WrittenFile {
  std::optional<std::uint64_t> hash;  // Nothing if it could not be read, or was beyond the limit.
  std::optional<Output> text;         // Nothing if it is binary, or if too much text has been kept already.
};

struct WrittenFiles {
  std::map<std::string, WrittenFile> by_path;
  bool complete = true;  // False if there were too many to look at.
};

struct WatchedPaths {
  Strings named;    // Files and folders beside the working folder.
  Strings ignored;  // Shell patterns, for a name or a path.
};

class WatchedFiles {
 public:
  // These keep the time between two runs within seconds. docs/try.md states them.
  static constexpr std::size_t kMostEntries = 100'000;
  static constexpr std::size_t kMostFilesWritten = 1000;
  static constexpr Bytes kMostBytesRead = 4 * kGiB;

  // Nothing under `own_folder` counts.
  WatchedFiles(WatchedPaths paths, LineFilter filter, std::filesystem::path own_folder);

  void before_run();
  WrittenFiles after_run();

 private:
  struct Stamp {
    std::uint64_t inode = 0;
    Bytes size = 0;
    std::chrono::nanoseconds changed{};
    bool operator==(const Stamp&) const = default;
  };
  struct Listing {
    std::map<std::string, Stamp> files;
    Strings in_order_found;
    bool complete = true;
  };
  struct Content {
    Bytes size = 0;
    std::uint64_t hash = 0;
  };

  [[nodiscard]] bool is_ignored(const std::filesystem::path& path) const;
  [[nodiscard]] Listing list() const;
  [[nodiscard]] Bytes start_of_what_is_new(const std::string& path, Bytes size) const;
  WrittenFile read(const std::string& path, Bytes size);

  WatchedPaths paths_;
  LineFilter filter_;
  std::filesystem::path own_folder_;
  Listing before_;
  std::map<std::string, Content> last_read_;
  std::chrono::milliseconds clock_tick_{};  // Of the file systems that the last run wrote to.
};

}  // namespace cupool::cli::trying
