// What a trial means. It reads no clock and starts nothing.
#pragma once

#include "cli/commands/try/trial.h"

namespace cupool::cli::trying {

enum class Outcome : std::uint8_t {
  interrupted,
  fails_bare,
  fails,
  output_differs,
  unused,
  faster,
  no_difference,
  slower
};

enum class GpuMeasure : std::uint8_t { unknown, by_process, by_card };

struct MemoryPeak {
  std::optional<Bytes> bytes;
  bool is_as_bare = false;  // It differs from the bare runs' by no more than sampling can miss.
};

struct Assessment {
  Outcome outcome = Outcome::interrupted;
  std::optional<Timing> timing;
  MemoryPeak peak_gpu;
  MemoryPeak peak_host;
};

struct Verdict {
  GpuMeasure gpu_measure = GpuMeasure::unknown;
  std::vector<Assessment> assessments;  // One for each series, against bare.
  std::optional<std::size_t> advised;   // The series whose line belongs in a job script.
  std::optional<std::size_t> opt_in;    // An opt-in mode that beats it.

  [[nodiscard]] Outcome outcome() const { return assessments.at(1).outcome; }
  [[nodiscard]] bool is_finding() const;
};

Verdict judge(const Trial& trial);

}  // namespace cupool::cli::trying
