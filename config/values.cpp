#include "config/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <utility>

#include "config/text.h"

namespace cupool {
namespace {

__extension__ using Wide = unsigned __int128;
constexpr Bytes kLargestSize = Bytes{1} << 60;
constexpr std::string_view kSizePrefixes = "kmgtp";

// A decimal number kept exact as a fraction, and the word after it.
struct Quantity {
  Wide numerator = 0;
  Wide denominator = 1;
  std::string unit;

  [[nodiscard]] std::uint64_t times(std::uint64_t factor, std::uint64_t largest) const {
    const Wide product = numerator * factor / denominator;
    if (product > largest) throw BadValue("is too large");
    return static_cast<std::uint64_t>(product);
  }
  [[nodiscard]] bool whole() const { return numerator % denominator == 0; }
};

Quantity parse_quantity(std::string_view text) {
  constexpr Wide kMostDigits = Wide{1} << 64;
  text = unwrap(text);
  if (text.starts_with('-')) throw BadValue("is negative");
  if (text.find(',') != std::string_view::npos) throw BadValue("has a comma, which is ambiguous");
  Quantity quantity;
  bool has_digit = false;
  bool in_fraction = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == '.' && !in_fraction) {
      in_fraction = true;
      continue;
    }
    if (text.front() < '0' || text.front() > '9') break;
    has_digit = true;
    quantity.numerator = quantity.numerator * 10 + static_cast<unsigned>(text.front() - '0');
    if (in_fraction) quantity.denominator *= 10;
    if (quantity.numerator > kMostDigits || quantity.denominator > kMostDigits) {
      throw BadValue(in_fraction ? "has too many digits" : "is too large");
    }
  }
  if (!has_digit) throw BadValue("does not start with a number");
  quantity.unit = to_lower(unwrap(text));
  return quantity;
}

std::uint64_t parse_count(std::string_view text, std::uint64_t largest) {
  const Quantity quantity = parse_quantity(text);
  if (!quantity.unit.empty() || !quantity.whole()) throw BadValue("needs a whole number");
  return quantity.times(1, largest);
}

bool is_any_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), to_lower(unwrap(text))) != words.end();
}

// Signals that report a fault, stop the process or cannot be caught are left out.
constexpr std::array<std::pair<std::string_view, int>, 13> kSignals{{{"HUP", SIGHUP},
                                                                     {"INT", SIGINT},
                                                                     {"QUIT", SIGQUIT},
                                                                     {"USR1", SIGUSR1},
                                                                     {"USR2", SIGUSR2},
                                                                     {"ALRM", SIGALRM},
                                                                     {"TERM", SIGTERM},
                                                                     {"URG", SIGURG},
                                                                     {"XCPU", SIGXCPU},
                                                                     {"VTALRM", SIGVTALRM},
                                                                     {"PROF", SIGPROF},
                                                                     {"WINCH", SIGWINCH},
                                                                     {"PWR", SIGPWR}}};

int signal_number(std::string_view name) {
  constexpr std::uint64_t kLargest = 1000;
  for (const auto& [known, number] : kSignals) {
    if (name == known) return number;
  }
  if (name == "RTMIN") return SIGRTMIN;
  if (name == "RTMAX") return SIGRTMAX;
  int real_time = 0;
  if (name.starts_with("RTMIN+"))
    real_time = SIGRTMIN + static_cast<int>(parse_count(name.substr(6), kLargest));
  if (name.starts_with("RTMAX-"))
    real_time = SIGRTMAX - static_cast<int>(parse_count(name.substr(6), kLargest));
  if (real_time >= SIGRTMIN) return real_time;
  const bool numeric = !name.empty() && name.front() >= '0' && name.front() <= '9';
  return numeric ? static_cast<int>(parse_count(name, kLargest)) : 0;
}

}  // namespace

ReportSignal default_report_signal() { return {SIGRTMIN + 9, false}; }

bool means_on(std::string_view text) { return is_any_of(text, {"on", "1", "true", "yes"}); }
bool means_off(std::string_view text) { return is_any_of(text, {"off", "0", "false", "no", "none"}); }

Bytes parse_size(std::string_view text) {
  const Quantity quantity = parse_quantity(text);
  const std::string_view unit = quantity.unit;
  if (unit.empty() || unit == "b") {
    if (!quantity.whole()) throw BadValue("is a fraction without a unit");
    return quantity.times(1, kLargestSize);
  }
  const std::size_t prefix = kSizePrefixes.find(unit.front());
  if (prefix == std::string_view::npos || !is_any_of(unit.substr(1), {"", "b", "i", "ib"})) {
    throw BadValue("has an unknown unit");
  }
  return quantity.times(kKiB << (10 * prefix), kLargestSize);
}

std::string format_size(Bytes bytes) {
  std::string unit;
  for (const char prefix : kSizePrefixes) {
    if (bytes == 0 || bytes % kKiB != 0) break;
    bytes /= kKiB;
    unit = prefix;
  }
  return std::to_string(bytes) + to_upper(unit);
}

Quota parse_quota(std::string_view text) {
  const Quantity quantity = parse_quantity(text);
  if (quantity.unit != "%") return {parse_size(text), std::nullopt};
  if (quantity.numerator > quantity.denominator * 100) throw BadValue("is over 100%");
  return {0, static_cast<double>(quantity.times(1'000'000, 100'000'000)) / 1e6};
}

std::string format_quota(const Quota& quota) {
  if (!quota.percent) return format_size(quota.bytes);
  std::string digits = decimal(*quota.percent, 6);
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.ends_with('.')) digits.pop_back();
  return digits + '%';
}

std::vector<BlockBatch> parse_batches(std::string_view text) {
  constexpr std::uint64_t kMostBlocks = 10'000'000;
  const std::string list = to_lower(unwrap(text));
  std::vector<BlockBatch> batches;
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view item = unwrap(rest.substr(0, rest.find(',')));
    const std::size_t comma = rest.find(',');
    rest = comma == std::string_view::npos ? std::string_view() : rest.substr(comma + 1);
    // "1,5G" must not become one byte and five GiB.
    if (!rest.empty() && !item.empty() && item.back() >= '0' && item.back() <= '9' &&
        item.find_first_of("x*") == std::string_view::npos) {
      throw BadValue("has a comma after a bare number, which is ambiguous");
    }
    const std::size_t times = item.find_first_of("x*");
    BlockBatch batch;
    if (times != std::string_view::npos) batch.count = parse_count(item.substr(0, times), kMostBlocks);
    batch.bytes = parse_size(times == std::string_view::npos ? item : item.substr(times + 1));
    if (batch.count == 0 || batch.bytes == 0) throw BadValue("has an empty block");
    if (batch.bytes > kLargestSize / batch.count) throw BadValue("is too large");
    batch.counted = times != std::string_view::npos;
    if (!batch.counted && batch.bytes < kKiB) throw BadValue("is too small (is the unit missing?)");
    batches.push_back(batch);
  }
  return batches;
}

std::string format_batches(const std::vector<BlockBatch>& batches) {
  std::string text;
  for (const BlockBatch& batch : batches) {
    if (!text.empty()) text += ',';
    if (batch.counted) text += std::to_string(batch.count) + 'x';
    text += format_size(batch.bytes);
    if (batch.bytes % kKiB != 0) text += 'B';
  }
  return text;
}

std::chrono::milliseconds parse_duration(std::string_view text) {
  constexpr std::uint64_t kYear = 365ULL * 24 * 3'600'000;
  const Quantity quantity = parse_quantity(text);
  std::uint64_t unit = 0;
  if (is_any_of(quantity.unit, {"ms", "msec"})) unit = 1;
  if (is_any_of(quantity.unit, {"", "s", "sec", "secs", "second", "seconds"})) unit = 1000;
  if (is_any_of(quantity.unit, {"m", "min", "mins", "minute", "minutes"})) unit = 60'000;
  if (is_any_of(quantity.unit, {"h", "hour", "hours"})) unit = 3'600'000;
  if (unit == 0) throw BadValue("has an unknown unit");
  if (quantity.numerator == 0) throw BadValue("could mean never or at once");
  const std::uint64_t milliseconds = quantity.times(unit, kYear);
  if (milliseconds == 0) throw BadValue("is under 1ms");
  return std::chrono::milliseconds(milliseconds);
}

std::string format_duration(std::chrono::milliseconds duration) {
  const auto count = duration.count();
  return count % 1000 == 0 ? std::to_string(count / 1000) + 's' : std::to_string(count) + "ms";
}

int parse_signal(std::string_view text) {
  std::string name = to_upper(unwrap(text));
  std::erase(name, ' ');
  const int number = signal_number(std::string_view(name).substr(name.starts_with("SIG") ? 3 : 0));
  const bool listed =
      std::ranges::any_of(kSignals, [&](const auto& known) { return known.second == number; });
  if (!listed && (number < SIGRTMIN || number > SIGRTMAX))
    throw BadValue("is not a signal that cupool can take");
  return number;
}

std::string format_signal(int number) {
  for (const auto& [name, known] : kSignals) {
    if (known == number) return std::string(name);
  }
  return "RTMIN+" + std::to_string(number - SIGRTMIN);
}

}  // namespace cupool
