#include "cli/commands/try/output.h"

#include <algorithm>
#include <utility>

namespace cupool::cli::trying {
namespace {

// Together they keep a run's output under 1 MiB. The hashes cover the rest.
constexpr std::size_t kLinesKeptAtEachEnd = 1000;
constexpr std::size_t kBytesKeptOfLine = 400;

// FNV hashes of similar lines are too alike to be summed as they are.
std::uint64_t scramble(std::uint64_t value) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(&value), sizeof(value)});
}

}  // namespace

void OutputReader::add(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, bytes.find('\n'));
    const std::string_view kept = part.substr(0, kBytesKeptOfLine - open_.start.size());
    open_.start += kept;
    rest_of_line_.add(part.substr(kept.size()));
    if (part.size() == bytes.size()) return;
    bytes.remove_prefix(part.size() + 1);
    end_line();
  }
}

void OutputReader::end_line() {
  Line line = std::exchange(open_, {open_.number + 1});
  Hash hash = std::exchange(rest_of_line_, {});
  const auto in_line = [&](const std::string& text) { return line.start.find(text) != std::string::npos; };
  const bool is_ignored = std::ranges::any_of(filter_.ignored, in_line);
  if (auto time = filter_.metric ? filter_.metric->cut_from(line.start) : std::nullopt)
    output_.metric = std::move(time);
  if (is_ignored) return;
  hash.add(line.start);
  line.hash = hash.value();
  ++output_.line_count;
  output_.hash_in_order = scramble(output_.hash_in_order ^ line.hash);
  output_.hash_in_any_order += scramble(line.hash);
  (output_.lines.size() < kLinesKeptAtEachEnd ? output_.lines : last_lines_).push_back(std::move(line));
  if (last_lines_.size() > kLinesKeptAtEachEnd) last_lines_.pop_front();
}

Output OutputReader::finish() {
  if (!open_.start.empty()) end_line();
  std::ranges::move(last_lines_, std::back_inserter(output_.lines));
  return std::move(output_);
}

}  // namespace cupool::cli::trying
