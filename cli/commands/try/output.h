// What a run printed, in bounded memory however much that was.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>

#include "cli/base/failure.h"
#include "cli/commands/try/metric.h"

namespace cupool::cli::trying {

struct Line {
  std::uint64_t number = 0;  // From 1, counting the ignored lines too.
  std::uint64_t hash = 0;    // Of the whole line.
  std::string start;
};

struct Output {
  std::uint64_t line_count = 0;
  std::uint64_t hash_in_order = 0;
  std::uint64_t hash_in_any_order = 0;
  std::deque<Line> lines;             // The first and the last ones.
  std::optional<std::string> metric;  // From the last line that has one.

  [[nodiscard]] bool complete() const { return lines.size() == line_count; }
};

// What is left out of the comparison of a text.
struct LineFilter {
  Strings ignored;  // Lines that contain any of these.
  std::optional<Metric> metric;
};

// FNV-1a, since that hash does not depend on where the reads cut a text.
class Hash {
 public:
  void add(std::string_view bytes) {
    std::uint64_t value = value_;
    for (const char byte : bytes) value = (value ^ static_cast<unsigned char>(byte)) * kPrime;
    value_ = value;
  }
  [[nodiscard]] std::uint64_t value() const { return value_; }

 private:
  static constexpr std::uint64_t kBasis = 0xcbf29ce484222325;
  static constexpr std::uint64_t kPrime = 0x100000001b3;

  std::uint64_t value_ = kBasis;
};

class OutputReader {
 public:
  explicit OutputReader(LineFilter filter) : filter_(std::move(filter)) {}

  void add(std::string_view bytes);
  Output finish();

 private:
  void end_line();

  LineFilter filter_;
  Output output_;
  std::deque<Line> last_lines_;
  Line open_{1};
  Hash rest_of_line_;  // What follows its start.
};

}  // namespace cupool::cli::trying
