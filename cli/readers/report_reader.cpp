#include "cli/readers/report_reader.h"

#include <sys/mman.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "config/text.h"
#include "pool/formats/report.h"

namespace cupool {
namespace {

// Copying a value recurses, and finding a key takes time in proportion to the object.
constexpr std::size_t kDeepest = 32;
constexpr std::size_t kMostKeys = 1000;
// Only these parts of a report grow with the program. Elsewhere, no view reads a long array.
constexpr std::array<std::string_view, 5> kGrowingParts{"pools", "managed_pools", "stacks", "modules",
                                                        "consistency"};
constexpr std::size_t kMostItemsElsewhere = 1 << 16;

constexpr const char* kNotAReport = "it is not a cupool report";

// Json's destructor allocates in proportion to the value, and ends the process if it cannot. This does not.
void dismantle(Json& value) {
  if (!value.is_structured()) return;
  for (Json& part : value) dismantle(part);
  value.clear();
}

// Builds the report from the parser's events. Json::parse() has no limits, and copies all of an object's
// values each time that the object grows.
class ReportBuilder final : public Json::json_sax_t {
 public:
  explicit ReportBuilder(std::size_t text_size) : text_size_(text_size) {}
  ~ReportBuilder() override {
    dismantle(report_);
    for (Container& container : open_) std::ranges::for_each(container.values, dismantle);
  }

  // Throws std::bad_alloc unless there is room to copy the report's values for a page, and to destroy them.
  // The destructor moves an array's items to a vector that doubles, which at worst holds three times as many.
  Json take() {
    const std::size_t spare = (kept_values_ + 3 * longest_array_) * sizeof(Json);
    void* room = mmap(nullptr, spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) throw std::bad_alloc();
    munmap(room, spare);
    return std::move(report_);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(value); }
  bool binary(binary_t& value) override { return add(value); }

  bool start_object(std::size_t /*size*/) override { return open(); }
  bool key(std::string& name) override {
    if (open_.back().keys.size() == kMostKeys)
      throw std::runtime_error("it has an object with over 1,000 keys");
    if (open_.size() == 1) in_growing_part_ = std::ranges::count(kGrowingParts, name) != 0;
    open_.back().keys.push_back(name);
    return true;
  }
  bool end_object() override {
    Container& members = open_.back();
    Json object = Json::object();
    object.get_ref<Json::object_t&>().reserve(members.keys.size());
    // Every key first, so that nothing can fail once the values are on the move.
    for (const std::string& name : members.keys) object[name] = nullptr;
    for (std::size_t at = 0; at < members.keys.size(); ++at)
      object[members.keys[at]].swap(members.values[at]);
    return close(object);
  }

  bool start_array(std::size_t /*size*/) override {
    if (open_.empty()) throw std::runtime_error(kNotAReport);
    return open();
  }
  bool end_array() override {
    longest_array_ = std::max(longest_array_, open_.back().values.size());
    Json array(std::move(open_.back().values));
    return close(array);
  }

  bool parse_error(std::size_t byte, const std::string& /*token*/, const Json::exception& error) override {
    if (open_.empty() && report_.is_null()) throw std::runtime_error(kNotAReport);
    if (dynamic_cast<const Json::parse_error*>(&error) == nullptr)
      throw std::runtime_error("it has a number that is out of range");
    throw std::runtime_error(byte > text_size_ && !open_.empty()
                                 ? "it is cut off"
                                 : "it is not valid JSON at byte " + std::to_string(byte));
  }

 private:
  struct Container {
    std::vector<std::string> keys;  // None for an array.
    Json::array_t values;
  };

  bool add(Json value) {
    if (open_.empty()) throw std::runtime_error(kNotAReport);
    Json::array_t& values = open_.back().values;
    if (!in_growing_part_ && values.size() > kMostItemsElsewhere) return true;
    values.push_back(std::move(value));
    ++kept_values_;
    return true;
  }

  // The container's place in its parent is made now, so that closing it cannot fail.
  bool open() {
    if (open_.size() == kDeepest) throw std::runtime_error("it is nested more than 32 levels deep");
    if (!open_.empty()) add(nullptr);
    open_.emplace_back();
    return true;
  }

  bool close(Json& value) {
    std::ranges::for_each(open_.back().values, dismantle);
    open_.pop_back();
    (open_.empty() ? report_ : open_.back().values.back()).swap(value);
    dismantle(value);
    return true;
  }

  std::size_t text_size_;
  std::vector<Container> open_;
  Json report_;
  bool in_growing_part_ = false;
  std::size_t kept_values_ = 1;  // The report itself.
  std::size_t longest_array_ = 0;
};

Json build_report(std::string_view text) {
  try {
    ReportBuilder builder(text.size());
    Json::sax_parse(text, &builder);
    return builder.take();
  } catch (const std::bad_alloc&) {
    throw std::runtime_error("reading it needs more memory than this process may have");
  }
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
  Json report = build_report(text);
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
