#include "pool/report_reader.h"

#include <nlohmann/json.hpp>

#include "config/text.h"
#include "pool/report.h"

namespace cupool {
namespace {

constexpr std::size_t kDeepest = 32;
constexpr std::size_t kMostKeys = 1000;

// Before the parser, which would recurse on deep input and slow down on huge objects. Gives the final depth.
std::size_t check_shape(std::string_view text) {
  std::array<std::size_t, kDeepest + 1> keys{};
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (in_string) {
      if (letter == '\\') ++at;
    } else if (letter == '{' || letter == '[') {
      if (++depth > kDeepest) throw std::runtime_error("it is nested more than 32 levels deep");
      keys.at(depth) = 0;
    } else if (letter == '}' || letter == ']') {
      depth -= depth != 0 ? 1 : 0;
    } else if (letter == ':' && ++keys.at(depth) > kMostKeys) {
      throw std::runtime_error("it has an object with over 1,000 keys");
    }
  }
  return depth;
}

}  // namespace

void check_report_size(Bytes size) {
  if (size > kLargestReport) throw std::runtime_error("it is larger than 128 MiB");
}

Json parse_report(std::string_view text) {
  check_report_size(text.size());
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw std::runtime_error("it is UTF-16; save it as UTF-8");
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (unwrap(text).empty()) throw std::runtime_error("it is empty");
  const std::size_t depth = check_shape(text);
  if (text[text.find_first_not_of(" \t\r\n")] != '{') throw std::runtime_error("it is not a cupool report");
  if (depth != 0) throw std::runtime_error("it is cut off");
  Json report;
  try {
    report = Json::parse(text);
  } catch (const Json::parse_error& error) {
    throw std::runtime_error("it is not valid JSON at byte " + std::to_string(error.byte));
  } catch (const Json::exception&) {
    throw std::runtime_error("it has a number that is out of range");
  }
  if (!report.contains("schema") || !report["schema"].is_number_unsigned() || report["schema"] == 0) {
    throw std::runtime_error("it is not a cupool report");
  }
  if (report["schema"].get<std::uint64_t>() > kReportSchema) {
    throw std::runtime_error("it has schema " + report["schema"].dump() +
                             ", which is newer than this cupool reads");
  }
  return report;
}

}  // namespace cupool
