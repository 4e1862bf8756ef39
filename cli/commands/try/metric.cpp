#include "cli/commands/try/metric.h"

#include <array>
#include <charconv>

#include "cli/base/failure.h"
#include "cli/commands/try/statistics.h"
#include "config/text.h"

namespace cupool::cli::trying {

Metric::Metric(const std::string& pattern) {
  try {
    pattern_.assign(pattern);
  } catch (const std::regex_error& error) {
    throw Failure("--metric " + excerpt(pattern) + " is not a regular expression: " + error.what());
  }
  if (pattern_.mark_count() != 1)
    throw Failure("--metric needs one group in parentheses, around the time, as in 'solved in ([0-9.]+)'");
}

std::optional<std::string> Metric::cut_from(std::string& line) const {
  std::smatch match;
  if (!std::regex_search(line, match, pattern_) || !match[1].matched) return std::nullopt;
  std::string time = match[1];
  line.erase(match[1].first, match[1].second);
  return time;
}

std::optional<double> parse_printed_time(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 6> kSecondsPerUnit{
      {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"\u00b5s", 1e-6}, {"ns", 1e-9}}};
  text = unwrap(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  for (const auto& [unit, seconds] : kSecondsPerUnit) {
    if (error == std::errc() && unwrap({end, text.end()}) == unit && is_comparable(number * seconds))
      return number * seconds;
  }
  return std::nullopt;
}

}  // namespace cupool::cli::trying
