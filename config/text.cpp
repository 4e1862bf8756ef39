#include "config/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>
#include <system_error>
#include <vector>

namespace cupool {
namespace {

std::string shift_letters(std::string_view text, char from, char to) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= from && letter <= from + ('z' - 'a')) letter = static_cast<char>(letter - from + to);
  }
  return result;
}

}  // namespace

std::string_view unwrap(std::string_view text) {
  const auto blank = [](char letter) { return letter == ' ' || (letter >= '\t' && letter <= '\r'); };
  while (true) {
    while (!text.empty() && blank(text.front())) text.remove_prefix(1);
    while (!text.empty() && blank(text.back())) text.remove_suffix(1);
    if (text.size() < 2 || text.front() != text.back()) return text;
    if (text.front() != '"' && text.front() != '\'') return text;
    text = text.substr(1, text.size() - 2);
  }
}

std::string to_lower(std::string_view text) { return shift_letters(text, 'A', 'a'); }
std::string to_upper(std::string_view text) { return shift_letters(text, 'a', 'A'); }

std::string printable(std::string_view text) {
  const auto byte = [&](std::size_t at) {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
  };
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool c1_control = byte(at) == 0xc2 && byte(at + 1) >= 0x80 && byte(at + 1) < 0xa0;
    result += c1_control || byte(at) < 0x20 || byte(at) == 0x7f ? '?' : text[at];
    if (c1_control) ++at;
  }
  return result;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  return '"' + printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "...\"" : "\"");
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
    }
  }
  return row.back();
}

// to_chars, unlike printf, ignores the host program's locale.
std::string decimal(double value, int places) {
  std::array<char, 400> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, places).ptr};
}

std::string hexadecimal(std::uint64_t value) {
  std::array<char, 16> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value, 16).ptr);
}

std::string human_bytes(Bytes bytes) {
  if (bytes < kKiB) return std::to_string(bytes) + " B";
  constexpr std::string_view kPrefixes = "KMGTPE";
  std::size_t prefix = 0;
  double value = static_cast<double>(bytes) / 1024;
  for (; value >= 1024; value /= 1024) ++prefix;
  return decimal(value, 1) + ' ' + kPrefixes[prefix] + "iB";
}

std::string errno_text(int error) { return std::generic_category().message(error); }

}  // namespace cupool
