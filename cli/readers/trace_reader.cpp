#include "cli/readers/trace_reader.h"

#include <algorithm>

#include "config/text.h"

namespace cupool {
namespace {

constexpr std::uint64_t kLatestHeader = 100;
constexpr std::uint64_t kLastDevice = 1023;

// `lower_case` holds only letters, spaces and underscores, for which one bit tells the case.
bool is_word(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, [](char seen, char wanted) {
    return seen == wanted || (seen ^ wanted) == (wanted >= 'a' ? ' ' : 0);
  });
}

// People and spreadsheets write time_ns as "Time Ns", "time-ns", "TimeNs" or "Time (ns)".
std::string without_punctuation(std::string_view heading) {
  constexpr std::string_view kPunctuation = " _-./:()[]\xc2\xa0";  // The last is a no-break space.
  std::string letters = to_lower(heading);
  std::erase_if(letters, [&](char letter) { return kPunctuation.find(letter) != std::string_view::npos; });
  return letters;
}

bool is_respelled(std::string_view heading, std::string_view name) {
  return without_punctuation(heading) == without_punctuation(name);
}

}  // namespace

TraceReader::TraceReader(std::istream& input) : lines_(input) {
  // Every pickle of Python 3 begins so, and no UTF-8 text does.
  constexpr int kStartOfPickle = 0x80;
  const bool may_be_a_pickle = input.peek() == kStartOfPickle;
  try {
    find_header();
  } catch (const BadTrace&) {
    if (!may_be_a_pickle) throw;
    throw BadTrace(1,
                   "this is a Python pickle, such as a PyTorch memory snapshot, which replay does not read; "
                   "record a trace with: "
                   "PYTORCH_NO_CUDA_MEMORY_CACHING=1 cupool run --trace app.csv -- python app.py");
  }
}

void TraceReader::find_header() {
  while (lines_.number() < kLatestHeader) {
    const auto line = lines_.next();
    if (!line) break;
    if (take_as_header(*line)) return;
  }
  throw BadTrace(1, lines_.number() == 0
                        ? "the file is empty"
                        : "found no header such as kind,op,id,bytes or RMM's Action,Pointer,Size");
}

bool TraceReader::take_as_header(std::string_view line) {
  const auto column = [this](std::string_view name, std::string_view rmm_name = "\n") {
    for (const auto matches : {&is_word, &is_respelled}) {
      const auto found = std::ranges::find_if(fields_, [&](const Field& heading) {
        return matches(heading.text, name) || matches(heading.text, rmm_name);
      });
      if (found != fields_.end()) return static_cast<std::size_t>(found - fields_.begin());
    }
    return kAbsent;
  };
  for (const char delimiter : {',', ';', '\t', '|'}) {
    split_fields(line, delimiter, fields_);
    operation_ = column("op", "action");
    id_ = column("id", "pointer");
    bytes_ = column("bytes", "size");
    if (operation_ == kAbsent || id_ == kAbsent || bytes_ == kAbsent) continue;
    delimiter_ = delimiter;
    while (fields_.back().text.empty()) fields_.pop_back();
    columns_ = fields_.size();
    kind_ = column("kind");
    time_ = column("time_ns");
    device_ = column("device");
    version_ = column("version");
    return true;
  }
  return false;
}

std::uint64_t TraceReader::formatted_number(std::size_t column, const char* name) const {
  const std::string_view text = field(column);
  if (const auto value = parse_whole_number(text, delimiter_)) return *value;
  if (column == id_ && text == "(nil)") return 0;
  throw BadTrace(lines_.number(),
                 std::string(name) +
                     (text.empty() ? " is missing" : ' ' + excerpt(text) + " is not a plain whole number"));
}

// False for a row that holds no event.
bool TraceReader::parse_row(TraceEvent& event) {
  const std::string_view operation = field(operation_);
  event.is_free = is_word(operation, "free");
  if (!event.is_free && !is_word(operation, "alloc") && !is_word(operation, "allocate")) {
    const bool blank = std::ranges::all_of(fields_, [](const Field& each) { return each.text.empty(); });
    const bool header_again = is_respelled(operation, "op") || is_respelled(operation, "action");
    if (blank || header_again || fields_.front().text.starts_with('#') ||
        is_word(operation, "allocate failure"))
      return false;
    // With an id in its place, it is a row with a mistake. Without a line end, it may be the start of a row.
    if (!parse_whole_number(field(id_), delimiter_) && !lines_.unterminated()) {
      foreign_lines_.add(lines_.number());
      return false;
    }
    throw BadTrace(lines_.number(), "op " + excerpt(operation) + " is neither alloc nor free");
  }
  for (std::size_t extra = columns_; extra < fields_.size(); ++extra) {
    if (!fields_[extra].text.empty())
      throw BadTrace(lines_.number(), "the row has more fields than the header");
  }
  const std::uint64_t version = version_ != kAbsent ? number(version_, "version") : 1;
  if (version > kTraceVersion)
    throw BadTrace(lines_.number(), "the trace has a newer version than this cupool reads");
  highest_version_ = std::max(highest_version_, version);
  const auto named = [this](std::string_view name) { return is_word(field(kind_), name); };
  const std::optional<MemoryKind> kind = kind_ == kAbsent ? MemoryKind::device : find_kind(named);
  if (!kind)
    throw BadTrace(lines_.number(), "kind " + excerpt(field(kind_)) + " is not device, pinned or managed");
  event.kind = *kind;
  event.id = number(id_, "id");
  event.bytes = event.is_free ? 0 : number(bytes_, "bytes");
  event.time = field(time_).empty() ? 0 : number(time_, "time_ns");
  const std::uint64_t device = field(device_).empty() ? 0 : number(device_, "device");
  if (device > kLastDevice) throw BadTrace(lines_.number(), "device is out of range");
  event.device = static_cast<std::uint16_t>(device);
  return true;
}

bool TraceReader::next(TraceEvent& event) {
  while (const auto line = lines_.next()) {
    split_fields(*line, delimiter_, fields_);
    if (!lines_.unterminated()) {
      if (parse_row(event)) return true;
      continue;
    }
    // Editors leave out the last line end, so a whole row counts.
    const std::string where = "line " + std::to_string(lines_.number());
    try {
      const bool has_event = parse_row(event);
      if (!has_event) return false;
      if (fields_.size() >= columns_) {
        const bool ends_in_value = columns_ == id_ + 1 || (columns_ == bytes_ + 1 && !event.is_free);
        if (ends_in_value)
          cut_note_ = where + " has no line end: if the trace is cut off, its last number is too short";
        return true;
      }
    } catch (const BadTrace&) {
      cut_note_.clear();
    }
    cut_note_ = "the trace is cut off in " + where + "; replayed up to there";
  }
  return false;
}

}  // namespace cupool
