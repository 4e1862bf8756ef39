// What cupool try measured. The verdict and both forms of the result follow from this alone.
#pragma once

#include <algorithm>

#include "cli/commands/try/file_agreement.h"
#include "cli/commands/try/statistics.h"
#include "config/settings.h"

namespace cupool::cli::trying {

struct Peaks {
  std::optional<Bytes> host;
  std::optional<Bytes> gpu_by_process;
  std::optional<Bytes> gpu_by_card;
};

struct Run {
  double seconds = 0;
  int status = 0;  // The exit status, or minus the signal that ended it.
  Peaks peaks;
  bool saw_cupool_work = false;
  std::optional<double> metric;  // The time that it printed.
};

// The runs of one mode. They end with the first that fails.
struct Series {
  std::string name;
  std::string job_line;
  Strings gives_up;
  std::vector<Run> runs;
  Agreement output;
  Agreement error_output;
  std::optional<FileAgreements> files;  // Nothing if they were not compared.
  Strings last_words;                   // Of the run that failed.

  [[nodiscard]] bool failed() const { return !runs.empty() && runs.back().status != 0; }
  [[nodiscard]] bool timed() const { return !failed() && runs.size() >= kFewestRuns; }
  [[nodiscard]] Times times() const {
    Times all;
    for (const Run& run : runs) all.push_back(run.seconds);
    return all;
  }
  // Empty unless every run printed one.
  [[nodiscard]] Times metrics() const {
    Times all;
    for (const Run& run : runs) {
      if (!run.metric) return {};
      all.push_back(*run.metric);
    }
    return all;
  }
  [[nodiscard]] const FileAgreement* file_that_differs() const {
    return files ? files->first_difference() : nullptr;
  }
};

enum class Launch : std::uint8_t {
  direct,
  ranks_wrapped,    // cupool run stood between a launcher and its program.
  launcher_wrapped  // It stood before the launcher, whose line was not understood.
};

struct Trial {
  Launch launch = Launch::direct;
  bool interrupted = false;
  std::vector<Series> series;         // Bare, cupool with the given settings, and then any opt-in modes.
  std::optional<std::string> metric;  // The pattern of --metric.

  [[nodiscard]] bool is_judged_by_metric() const {
    return metric && std::ranges::none_of(
                         series, [](const Series& each) { return each.timed() && each.metrics().empty(); });
  }
  // The times that the verdict rests on.
  [[nodiscard]] Times judged(const Series& of) const {
    return is_judged_by_metric() ? of.metrics() : of.times();
  }
  [[nodiscard]] const Series& bare() const { return series.at(0); }
  [[nodiscard]] const Series& given() const { return series.at(1); }
};

}  // namespace cupool::cli::trying
