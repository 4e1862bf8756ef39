#include "cli/readers/report_reader.h"

#include <sys/mman.h>

#include <nlohmann/json.hpp>

#include "config/text.h"
#include "pool/formats/report.h"

namespace cupool {
namespace {

// Copying a value recurses. No report comes near either limit.
constexpr std::size_t kDeepest = 32;
constexpr std::size_t kMostKeys = 1000;

constexpr const char* kNotAReport = "it is not a cupool report";

// A first pass over the text that builds nothing. Json::parse() has no limits of its own.
class LimitCheck final : public Json::json_sax_t {
 public:
  explicit LimitCheck(std::size_t text_size) : text_size_(text_size) {}

  // The most memory that it takes to parse the text, to copy it for a page, and to destroy both.
  [[nodiscard]] Bytes memory_needed() const {
    // An array doubles as it grows, and so does the list on which the destructor keeps the values.
    constexpr Bytes kPerValue = 6 * sizeof(Json);
    constexpr Bytes kPerAllocation = 128;
    // The parser's buffer doubles too, and the text of each string is there twice.
    constexpr Bytes kCopiesOfText = 5;
    return values_ * kPerValue + allocations_ * kPerAllocation + text_size_ * kCopiesOfText;
  }

  bool null() override { return add_value(); }
  bool boolean(bool /*value*/) override { return add_value(); }
  bool number_integer(std::int64_t /*value*/) override { return add_value(); }
  bool number_unsigned(std::uint64_t /*value*/) override { return add_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return add_value(); }
  bool binary(binary_t& /*value*/) override { return add_value(); }
  bool string(std::string& /*value*/) override {
    ++allocations_;
    return add_value();
  }

  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override {
    if (keys_by_level_.empty()) throw std::runtime_error(kNotAReport);
    return open();
  }
  bool end_object() override {
    keys_by_level_.pop_back();
    return true;
  }
  bool end_array() override { return end_object(); }
  bool key(std::string& /*name*/) override {
    if (++keys_by_level_.back() > kMostKeys)
      throw std::runtime_error("it has an object with over 1,000 keys");
    ++allocations_;
    return true;
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/, const Json::exception& error) override {
    if (values_ == 0) throw std::runtime_error(kNotAReport);
    if (dynamic_cast<const Json::parse_error*>(&error) == nullptr)
      throw std::runtime_error("it has a number that is out of range");
    throw std::runtime_error(byte > text_size_ && !keys_by_level_.empty()
                                 ? "it is cut off"
                                 : "it is not valid JSON at byte " + std::to_string(byte));
  }

 private:
  // Only an object may be at the top.
  bool add_value() {
    if (keys_by_level_.empty()) throw std::runtime_error(kNotAReport);
    ++values_;
    return true;
  }

  bool open() {
    if (keys_by_level_.size() == kDeepest) throw std::runtime_error("it is nested more than 32 levels deep");
    keys_by_level_.push_back(0);
    ++allocations_;
    return add_value();
  }

  std::size_t text_size_;
  std::vector<std::size_t> keys_by_level_;
  std::size_t values_ = 0;
  std::size_t allocations_ = 0;
};

// Json's destructor allocates, and ends the process if it cannot. So the room is tried beforehand.
Json parse_within_limits(std::string_view text) {
  LimitCheck check(text.size());
  Json::sax_parse(text, &check);
  void* room =
      mmap(nullptr, check.memory_needed(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) throw std::runtime_error("reading it needs more memory than this process may have");
  munmap(room, check.memory_needed());
  return Json::parse(text);
}

// Schema 1 has the managed pools in a list of their own.
void join_lists_of_pools(Json& report) {
  if (!report.contains("managed_pools") || !report.contains("pools") || !report["pools"].is_array()) return;
  if (!report["managed_pools"].is_array()) throw std::runtime_error("\"managed_pools\" is not a list");
  for (Json& pool : report["managed_pools"]) report["pools"].push_back(std::move(pool));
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
  Json report = parse_within_limits(text);
  if (!report.contains("schema") || !report["schema"].is_number_unsigned() || report["schema"] == 0)
    throw std::runtime_error(kNotAReport);
  if (report["schema"].get<std::uint64_t>() > kReportSchema) {
    throw std::runtime_error("it has schema " + report["schema"].dump() +
                             ", which is newer than this cupool reads");
  }
  join_lists_of_pools(report);
  return report;
}

}  // namespace cupool
