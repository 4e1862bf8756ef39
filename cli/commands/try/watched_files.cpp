#include "cli/commands/try/watched_files.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <thread>

namespace cupool::cli::trying {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// As for git, a file is binary if it has a zero byte near its start.
constexpr std::size_t kBytesPerRead = 64 * kKiB;
// With each run's files, so that a hundred runs still take little memory.
constexpr Bytes kMostTextKept = 2 * kMiB;

// Gives `visit` the first `size` bytes in pieces. False if they could not be read.
template <typename Visit>
bool read_pieces(const std::string& path, Bytes size, Visit visit) {
  std::ifstream file(path, std::ios::binary);
  std::string piece;
  for (Bytes left = size; left != 0 && file; left -= piece.size()) {
    piece.resize(std::min<Bytes>(left, kBytesPerRead));
    if (file.read(piece.data(), static_cast<std::streamsize>(piece.size()))) visit(std::string_view(piece));
  }
  return static_cast<bool>(file);
}

Bytes memory_of(const Output& text) {
  Bytes bytes = 0;
  for (const Line& line : text.lines) bytes += sizeof(line) + line.start.size();
  return bytes;
}

}  // namespace

WatchedFiles::WatchedFiles(WatchedPaths paths, LineFilter filter, fs::path own_folder)
    : paths_(std::move(paths)), filter_(std::move(filter)), own_folder_(std::move(own_folder)) {
  // In the form that listed paths have: without a leading "./" or a closing slash.
  for (std::string& pattern : paths_.ignored)
    pattern = (fs::path(pattern) / "").lexically_normal().parent_path();
}

bool WatchedFiles::is_ignored(const fs::path& path) const {
  return std::ranges::any_of(paths_.ignored, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), path.c_str(), 0) == 0 ||
           fnmatch(pattern.c_str(), path.filename().c_str(), 0) == 0;
  });
}

// The named paths come first, and then the working folder level by level, so a limit cuts off what is
// deepest.
WatchedFiles::Listing WatchedFiles::list() const {
  Listing listing;
  std::size_t entries = 0;
  std::set<std::pair<dev_t, ino_t>> folders_seen;
  std::deque<fs::path> folders;
  const auto look_at = [&](const fs::path& path, bool is_named) {
    struct stat status {};
    std::error_code unreadable;
    if (is_ignored(path) || stat(path.c_str(), &status) != 0) return;
    const auto changed =
        std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
    const Stamp stamp{status.st_ino, static_cast<Bytes>(status.st_size), changed};
    if (S_ISREG(status.st_mode) && listing.files.emplace(path, stamp).second)
      listing.in_order_found.push_back(path);
    // A link may lead to a whole data set, or to another job's results.
    if (S_ISDIR(status.st_mode) && (is_named || !fs::is_symlink(path, unreadable)) &&
        !fs::equivalent(path, own_folder_, unreadable) &&
        folders_seen.emplace(status.st_dev, status.st_ino).second)
      folders.push_back(path);
  };
  Strings roots = paths_.named;
  roots.emplace_back(".");
  for (const fs::path root : roots) {
    for (look_at(root.lexically_normal(), true); !folders.empty() && listing.complete; folders.pop_front()) {
      std::error_code unreadable;
      for (fs::directory_iterator entry(folders.front(), unreadable);
           entry != fs::directory_iterator() && (listing.complete = ++entries <= kMostEntries);
           entry.increment(unreadable))
        look_at(entry->path().lexically_normal(), false);
    }
  }
  return listing;
}

void WatchedFiles::before_run() {
  // A file that is written again within one tick of its file system's clock looks unchanged.
  std::this_thread::sleep_for(clock_tick_);
  before_ = list();
}

// A log that each run appends to is compared in the part that the run has added.
Bytes WatchedFiles::start_of_what_is_new(const std::string& path, Bytes size) const {
  const auto known = last_read_.find(path);
  if (known == last_read_.end() || known->second.size >= size) return 0;
  Hash hash;
  read_pieces(path, known->second.size, [&](std::string_view piece) { hash.add(piece); });
  return hash.value() == known->second.hash ? known->second.size : 0;
}

WrittenFile WatchedFiles::read(const std::string& path, Bytes size) {
  Bytes to_skip = start_of_what_is_new(path, size);
  const bool is_appended = to_skip != 0;
  Hash whole;
  Hash added;
  OutputReader lines(filter_);
  std::optional<bool> is_text;
  const bool is_read = read_pieces(path, size, [&](std::string_view piece) {
    if (!is_text) is_text = piece.find('\0') == std::string_view::npos;
    whole.add(piece);
    const Bytes skipped = std::min<Bytes>(to_skip, piece.size());
    to_skip -= skipped;
    if (*is_text) {
      lines.add(piece.substr(skipped));
    } else if (is_appended) {
      added.add(piece.substr(skipped));
    }
  });
  if (!is_read) return {};
  last_read_[path] = {size, whole.value()};
  if (!is_text.value_or(true)) return {(is_appended ? added : whole).value()};
  Output text = lines.finish();
  return {text.hash_in_order, std::move(text)};
}

WrittenFiles WatchedFiles::after_run() {
  // Linux stamps files by a clock of at least 100 Hz. Some file systems keep only whole or even seconds.
  constexpr auto kFineTick = 20ms;
  constexpr auto kCoarseTick = 2000ms;
  const Listing after = list();
  WrittenFiles written{.complete = before_.complete && after.complete};
  Bytes bytes_read = 0;
  Bytes text_kept = 0;
  clock_tick_ = {};
  for (const std::string& path : after.in_order_found) {
    const Stamp& stamp = after.files.at(path);
    if (const auto old = before_.files.find(path); old != before_.files.end() && old->second == stamp)
      continue;
    if (written.by_path.size() == kMostFilesWritten) {
      written.complete = false;
      break;
    }
    clock_tick_ = std::max(clock_tick_, stamp.changed % 1s == 0s ? kCoarseTick : kFineTick);
    WrittenFile& file = written.by_path[path];
    if (bytes_read + stamp.size > kMostBytesRead) continue;
    bytes_read += stamp.size;
    file = read(path, stamp.size);
    if (file.text && (text_kept += memory_of(*file.text)) > kMostTextKept) file.text.reset();
  }
  return written;
}

}  // namespace cupool::cli::trying
