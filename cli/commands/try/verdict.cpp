#include "cli/commands/try/verdict.h"

#include <algorithm>

namespace cupool::cli::trying {
namespace {

using Peak = std::optional<Bytes> Peaks::*;

std::optional<Bytes> highest(const Series& series, Peak peak) {
  std::optional<Bytes> most;
  for (const Run& run : series.runs) most = std::max(most, run.peaks.*peak);
  return most;
}

// How far the runs' peaks lie apart, which shows how much of a peak the samples can miss.
Bytes spread(const Series& series, Peak peak) {
  const Bytes most = highest(series, peak).value_or(0);
  Bytes least = most;
  for (const Run& run : series.runs) least = std::min(least, (run.peaks.*peak).value_or(most));
  return most - least;
}

MemoryPeak compare_peaks(const Series& bare, const Series& series, Peak peak) {
  // Every run can miss the same short peak. Two standard segments, or a tenth, allow for such temporaries.
  constexpr Bytes kLeastMissed = 64 * kMiB;
  constexpr Bytes kPartMissed = 10;
  const std::optional<Bytes> ours = highest(series, peak);
  const std::optional<Bytes> theirs = highest(bare, peak);
  if (!ours || !theirs || &series == &bare) return {ours};
  const auto [lower, higher] = std::minmax(*ours, *theirs);
  return {ours, higher - lower <=
                    std::max({kLeastMissed, lower / kPartMissed, spread(bare, peak), spread(series, peak)})};
}

// The two measures count different things, so one must serve every mode.
GpuMeasure common_gpu_measure(const Trial& trial) {
  const auto serves = [&](Peak peak) {
    return highest(trial.bare(), peak) && std::ranges::all_of(trial.series, [&](const Series& series) {
             return !series.timed() || highest(series, peak);
           });
  };
  if (serves(&Peaks::gpu_by_process)) return GpuMeasure::by_process;
  return serves(&Peaks::gpu_by_card) ? GpuMeasure::by_card : GpuMeasure::unknown;
}

Outcome outcome_of(const Trial& trial, const Series& series, const std::optional<Timing>& timing) {
  if (trial.bare().failed()) return Outcome::fails_bare;
  if (series.failed()) return Outcome::fails;
  if (trial.interrupted || !timing) return Outcome::interrupted;
  if (series.output.kind == Agreement::Kind::differs || series.file_that_differs() != nullptr)
    return Outcome::output_differs;
  // A launcher's ranks may all be on other machines, where cupool's work cannot be seen.
  if (trial.launch == Launch::direct && std::ranges::none_of(series.runs, &Run::saw_cupool_work))
    return Outcome::unused;
  if (timing->change == Change::none) return Outcome::no_difference;
  return timing->change == Change::faster ? Outcome::faster : Outcome::slower;
}

Assessment assess(const Trial& trial, const Series& series, GpuMeasure measure) {
  Assessment assessment{.peak_host = compare_peaks(trial.bare(), series, &Peaks::host)};
  if (measure != GpuMeasure::unknown) {
    assessment.peak_gpu =
        compare_peaks(trial.bare(), series,
                      measure == GpuMeasure::by_process ? &Peaks::gpu_by_process : &Peaks::gpu_by_card);
  }
  if (trial.bare().timed() && series.timed())
    assessment.timing = compare_times(trial.judged(trial.bare()), trial.judged(series));
  assessment.outcome = outcome_of(trial, series, assessment.timing);
  return assessment;
}

// Later modes give up more, so each must beat the best before it by more than the noise.
std::optional<std::size_t> best_opt_in(const Trial& trial, const Verdict& verdict) {
  std::size_t best = *verdict.advised;
  for (std::size_t at = 2; at < trial.series.size(); ++at) {
    if (verdict.assessments[at].outcome == Outcome::faster &&
        compare_times(trial.judged(trial.series[best]), trial.judged(trial.series[at])).change ==
            Change::faster) {
      best = at;
    }
  }
  return best != *verdict.advised ? std::optional(best) : std::nullopt;
}

}  // namespace

bool Verdict::is_finding() const {
  return outcome() == Outcome::fails_bare || outcome() == Outcome::fails ||
         outcome() == Outcome::output_differs;
}

Verdict judge(const Trial& trial) {
  Verdict verdict{.gpu_measure = common_gpu_measure(trial)};
  for (const Series& series : trial.series)
    verdict.assessments.push_back(assess(trial, series, verdict.gpu_measure));
  if (verdict.outcome() == Outcome::interrupted || verdict.outcome() == Outcome::fails_bare) return verdict;
  verdict.advised = verdict.outcome() == Outcome::faster ? 1 : 0;
  if (!verdict.is_finding()) verdict.opt_in = best_opt_in(trial, verdict);
  return verdict;
}

}  // namespace cupool::cli::trying
