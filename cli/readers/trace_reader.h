// Reads cupool's traces, four-column traces and RMM's allocation log.
#pragma once

#include "cli/readers/csv_reader.h"
#include "pool/formats/trace_format.h"

namespace cupool {

// Lines that a replay has passed over for one reason.
struct SkippedLines {
  std::uint64_t count = 0;
  std::uint64_t first = 0;

  void add(std::uint64_t line) { first = count++ == 0 ? line : first; }
};

// Aligned, since it is written by one thread while its neighbours on the stack serve another.
class alignas(64) TraceReader {
 public:
  // Finds the header. Like next(), throws BadTrace.
  explicit TraceReader(std::istream& input);

  bool next(TraceEvent& event);
  [[nodiscard]] bool has_time() const { return time_ != kAbsent; }
  // The highest in the rows so far. A trace without that column counts as version 1.
  [[nodiscard]] std::uint64_t version() const { return highest_version_; }
  [[nodiscard]] const LineReader& lines() const { return lines_; }
  // What to tell the user about a file that ends inside a row, or an empty string.
  [[nodiscard]] const std::string& cut_note() const { return cut_note_; }
  // Those of another log that was written to the same file.
  [[nodiscard]] SkippedLines foreign_lines() const { return foreign_lines_; }

 private:
  static constexpr std::size_t kAbsent = ~std::size_t{0};

  void find_header();
  bool take_as_header(std::string_view line);
  bool parse_row(TraceEvent& event);
  [[nodiscard]] std::string_view field(std::size_t column) const {
    return column < fields_.size() ? fields_[column].text : std::string_view();
  }
  [[nodiscard]] std::uint64_t number(std::size_t column, const char* name) const {
    const bool plain = column < fields_.size() && fields_[column].digits != Field::kNotDigits;
    return plain ? fields_[column].digits : formatted_number(column, name);
  }
  [[nodiscard]] std::uint64_t formatted_number(std::size_t column, const char* name) const;

  LineReader lines_;
  std::vector<Field> fields_;
  char delimiter_ = ',';
  std::size_t columns_ = 0;
  std::size_t kind_ = kAbsent;
  std::size_t operation_ = kAbsent;
  std::size_t id_ = kAbsent;
  std::size_t bytes_ = kAbsent;
  std::size_t time_ = kAbsent;
  std::size_t device_ = kAbsent;
  std::size_t version_ = kAbsent;
  std::uint64_t highest_version_ = 1;
  std::string cut_note_;
  SkippedLines foreign_lines_;
};

}  // namespace cupool
