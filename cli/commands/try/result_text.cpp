#include "cli/commands/try/result_text.h"

#include <algorithm>
#include <array>

#include "cli/commands/try/wording.h"
#include "cli/views/table.h"
#include "config/text.h"

namespace cupool::cli::trying {
namespace {

// After the wall time.
constexpr std::ptrdiff_t kMetricColumn = 3;

std::string memory_text(const MemoryPeak& peak) {
  if (peak.is_as_bare) return "as bare";
  return peak.bytes ? human_bytes(*peak.bytes) : "unknown";
}

std::string files_text(const Trial& trial, const Series& series) {
  if (!series.files) return "-";
  if (series.files->each.empty()) return "none";
  if (series.file_that_differs() != nullptr) return "DIFFER";
  const auto same = std::ranges::count(series.files->each, FileAgreement::Kind::same, &FileAgreement::kind);
  return std::to_string(same) + " of " + std::to_string(series.files->each.size()) +
         (&series == &trial.bare() ? " steady" : " same");
}

std::string output_text(const Trial& trial, const Series& series) {
  // In the order of Agreement::Kind.
  constexpr std::array kOfBare{"none", "steady", "order varies", "varies", "varies"};
  constexpr std::array kOfOthers{"none", "same", "same lines", "varies bare too", "DIFFERS"};
  if (!series.timed() || !trial.bare().timed()) return "-";
  return (&series == &trial.bare() ? kOfBare : kOfOthers).at(static_cast<std::size_t>(series.output.kind));
}

Strings row_of(const Trial& trial, const Series& series, const Assessment& assessment) {
  const bool by_metric = trial.is_judged_by_metric();
  const Times times = series.timed() ? trial.judged(series) : series.times();
  const auto time_text = by_metric ? metric_text : seconds_text;
  const auto [least, most] = std::ranges::minmax(times);
  const bool compared =
      assessment.timing && &series != &trial.bare() && assessment.outcome != Outcome::unused;
  Strings row{series.name,
              std::to_string(times.size()),
              series.failed() ? "-" : seconds_text(typical(series.times())),
              series.timed() ? time_text(least) + " to " + time_text(most) : "-",
              compared ? change_text(*assessment.timing) : "-",
              memory_text(assessment.peak_gpu),
              memory_text(assessment.peak_host),
              status_text(series.runs.back().status),
              files_text(trial, series),
              output_text(trial, series)};
  if (by_metric) row.insert(row.begin() + kMetricColumn, series.timed() ? metric_text(typical(times)) : "-");
  return row;
}

void print_table(std::ostream& out, const Trial& trial, const Verdict& verdict) {
  Strings headings{"",         "runs",      "wall time", "spread", "against bare",
                   "peak GPU", "peak host", "status",    "files",  "output"};
  if (trial.is_judged_by_metric()) headings.insert(headings.begin() + kMetricColumn, "metric");
  Table table(trial.is_judged_by_metric() ? "lrrrllrrlll" : "lrrllrrlll");
  table.add(headings);
  for (std::size_t at = 0; at < trial.series.size(); ++at) {
    if (!trial.series[at].runs.empty()) table.add(row_of(trial, trial.series[at], verdict.assessments[at]));
  }
  out << table;
  if (verdict.gpu_measure == GpuMeasure::by_card)
    out << "GPU memory is the growth of the whole cards, since the driver does not name the processes.\n";
  if (trial.launch != Launch::direct) out << "Memory is that of this machine only.\n";
  out << '\n';
}

void print_difference(std::ostream& out, const Series& series, const std::string& place,
                      const Difference& example) {
  const auto shown = [](const std::optional<std::string>& line) {
    return line ? printable(*line) : "(no such line)";
  };
  out << "Line " << example.line << " of " << printable(place) << " differs (" << printable(series.name)
      << "):\n"
      << "  bare:   " << shown(example.bare) << "\n  cupool: " << shown(example.preloaded) << "\n\n";
}

void print_evidence(std::ostream& out, const Series& series) {
  if (series.failed() && !series.last_words.empty()) {
    out << "The last lines of the run that failed (" << printable(series.name) << "):\n";
    for (const std::string& line : series.last_words) out << "  " << printable(line) << '\n';
    out << '\n';
    return;
  }
  if (series.output.example) print_difference(out, series, "the output", *series.output.example);
  const FileAgreement* file = series.file_that_differs();
  if (file == nullptr) return;
  if (file->example) print_difference(out, series, file->path, *file->example);
  const auto count = std::ranges::count_if(series.files->each, &FileAgreement::is_difference);
  if (!file->example)
    out << "Against bare, " << change_text(*file) << " under " << printable(series.name) << ".\n\n";
  if (count > 1) out << count << " files differ in all, which --json lists.\n\n";
}

void print_concessions(std::ostream& out, const Trial& trial) {
  Table table("ll");
  bool any = false;
  for (const Series& series : trial.series) {
    for (const std::string& loss : series.gives_up) {
      table.add({&loss == series.gives_up.data() ? "  " + series.name : "", loss});
      any = true;
    }
  }
  if (any) out << "What each mode gives up, even where these runs agree:\n" << table << '\n';
}

void print_job_lines(std::ostream& out, const Trial& trial, const Verdict& verdict) {
  if (!verdict.advised) return;
  out << (*verdict.advised == 0 ? "\nLeave the line in your job script as it is:\n  "
                                : "\nIn your job script:\n  ")
      << printable(trial.series[*verdict.advised].job_line) << '\n';
  if (!verdict.opt_in) return;
  const Series& best = trial.series[*verdict.opt_in];
  out << "Or, if the program can do without what " << printable(best.name) << " gives up, "
      << change_text(*verdict.assessments[*verdict.opt_in].timing) << " than bare:\n  "
      << printable(best.job_line) << '\n';
}

}  // namespace

void print_result(std::ostream& out, const Trial& trial, const Verdict& verdict) {
  if (!trial.bare().runs.empty()) print_table(out, trial, verdict);
  for (const Series& series : trial.series) print_evidence(out, series);
  if (verdict.advised) print_concessions(out, trial);
  out << headline(trial, verdict) << '\n';
  for (const std::string& note : caveats(trial, verdict)) out << printable(note) << '\n';
  print_job_lines(out, trial, verdict);
}

}  // namespace cupool::cli::trying
