#include "cli/commands/try/turns.h"

#include <unistd.h>

#include <algorithm>

#include "cli/base/launch.h"
#include "cli/commands/try/progress.h"
#include "cli/commands/try/runner.h"
#include "config/text.h"
#include "config/values.h"

namespace cupool::cli::trying {
namespace {

struct Contender {
  Strings command;
  Series series;
  std::vector<Output> outputs;
  std::vector<Output> error_outputs;
  std::vector<WrittenFiles> files;
};

std::vector<Contender> contenders_for(const Job& job, const std::vector<Mode>& modes, const Runner& runner) {
  std::vector<Contender> contenders{{job.with({}), {"bare", shell_line(job.with({}))}}};
  for (const Mode& mode : modes) {
    // The files are still written, since their cost is part of the answer.
    Choices tried = mode.choices;
    tried["report"] = runner.private_path("json");
    if (tried.contains("trace") && !means_off(tried["trace"])) tried["trace"] = runner.private_path("csv");
    contenders.push_back(
        {job.with(run_wrapper(own_path(), tried)),
         {mode.name, shell_line(job.with(run_wrapper("cupool", mode.choices))), mode.gives_up}});
  }
  return contenders;
}

// Every other round goes backwards, so that a machine that warms up or cools down favours no mode.
std::vector<Contender*> schedule(std::vector<Contender>& contenders, unsigned rounds) {
  std::vector<Contender*> turns;
  for (unsigned round = 0; round < rounds; ++round) {
    for (std::size_t at = 0; at < contenders.size(); ++at)
      turns.push_back(&contenders[round % 2 == 0 ? at : contenders.size() - 1 - at]);
  }
  return turns;
}

void record(Contender& contender, Measured measured, const Job& job) {
  if (!job.ranks_are_descendants) measured.run.peaks.host.reset();
  contender.series.runs.push_back(measured.run);
  contender.outputs.push_back(std::move(measured.output));
  contender.error_outputs.push_back(std::move(measured.error_output));
  contender.files.push_back(std::move(measured.files));
  if (contender.series.failed()) contender.series.last_words = std::move(measured.last_words);
}

// A mistyped flag would otherwise compare nothing, and show that only after all the runs.
void check_flags(const TryOptions& options, const Measured& measured) {
  for (const std::string& path : options.compared_paths) {
    if (access(path.c_str(), R_OK) != 0)
      throw Failure("--compare " + printable(path) + ", after the first run: " + errno_text(errno));
  }
  if (!options.metric) return;
  if (!measured.printed_time()) throw Failure("--metric matches no line that the program prints");
  if (!measured.run.metric) {
    throw Failure("--metric found " + excerpt(*measured.printed_time()) +
                  ", which is not a time above zero such as 1.5 or 20 ms");
  }
}

// The first run fills the file cache and the driver's cache of compiled kernels, so it counts only if it
// fails.
bool warm_up(Contender& bare, const Job& job, const TryOptions& options, Runner& runner) {
  std::optional<Measured> measured = runner.run(bare.command);
  if (!measured) return false;
  if (measured->run.saw_cupool_work)
    throw Failure(
        "the program loads cupool by itself, so it cannot be run bare; take cupool out of it first");
  if (measured->run.status == 0) check_flags(options, *measured);
  if (measured->run.status != 0) record(bare, std::move(*measured), job);
  return !bare.series.failed();
}

void run_all(std::vector<Contender>& contenders, const Job& job, const TryOptions& options, Runner& runner) {
  Contender& bare = contenders.front();
  std::vector<Contender*> turns = schedule(contenders, options.runs);
  Progress progress;
  progress.starting("bare, to warm up", turns.size() + 1);
  if (!warm_up(bare, job, options, runner)) return;
  const auto has_failed = [](const Contender& contender) { return contender.series.failed(); };
  while (!turns.empty() && !has_failed(bare) &&
         !std::all_of(contenders.begin() + 1, contenders.end(), has_failed)) {
    Contender* next = turns.front();
    progress.starting(next->series.name, turns.size());
    turns.erase(turns.begin());
    std::optional<Measured> measured = runner.run(next->command);
    if (!measured) return;
    record(*next, std::move(*measured), job);
    if (has_failed(*next)) std::erase(turns, next);
  }
}

}  // namespace

Trial take_turns(const Job& job, const std::vector<Mode>& modes, const TryOptions& options,
                 const LineFilter& filter, Signals& signals) {
  Runner runner(signals, filter, {options.compared_paths, options.ignored_files});
  // For the bare runs too, to notice a program that loads cupool by itself.
  setenv("CUPOOL_REPORT", runner.private_path("json").c_str(), 1);
  std::vector<Contender> contenders = contenders_for(job, modes, runner);
  run_all(contenders, job, options, runner);

  Trial trial{.launch = job.launch, .interrupted = signals.interrupted(), .metric = options.metric};
  const Contender& bare = contenders.front();
  const bool interleaved = job.launch != Launch::direct;
  for (const Contender& contender : contenders) {
    Series& series = trial.series.emplace_back(contender.series);
    if (!bare.series.timed() || !series.timed()) continue;
    series.output = compare_outputs(bare.outputs, contender.outputs, interleaved);
    series.error_output = compare_outputs(bare.error_outputs, contender.error_outputs, interleaved);
    series.files = compare_files(bare.files, contender.files, interleaved);
  }
  return trial;
}

}  // namespace cupool::cli::trying
