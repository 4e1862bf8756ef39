// A time that the program prints, by which --metric judges in place of the wall time.
#pragma once

#include <optional>
#include <regex>
#include <string>

namespace cupool::cli::trying {

class Metric {
 public:
  // Throws Failure.
  explicit Metric(const std::string& pattern);

  // Cuts the time out of a line that matches, so that it does not count as a result. Gives what was cut.
  std::optional<std::string> cut_from(std::string& line) const;

 private:
  std::regex pattern_;
};

// A positive number, in seconds if a unit from ns to s follows it.
std::optional<double> parse_printed_time(std::string_view text);

}  // namespace cupool::cli::trying
