// cupool try.
#include <fcntl.h>

#include <algorithm>
#include <iostream>

#include "cli/base/launch.h"
#include "cli/commands/try/result_json.h"
#include "cli/commands/try/result_text.h"
#include "cli/commands/try/turns.h"
#include "config/text.h"

namespace cupool::cli {
namespace {

using namespace trying;

// Bounds the memory for the runs' output, and is far more than the noise ever needs.
constexpr unsigned kMostRuns = 100;

void check(const Settings& settings, const TryOptions& options) {
  if (options.runs < kFewestRuns || options.runs > kMostRuns) {
    throw Failure("--runs accepts " + std::to_string(kFewestRuns) + " to " + std::to_string(kMostRuns) +
                  "; one run says nothing about the noise");
  }
  if (std::ranges::find(options.ignored, "") != options.ignored.end())
    throw Failure("--ignore needs some text; an empty one is in every line");
  if (settings.pool != PoolMode::on)
    throw Failure("try compares the pool with bare, so CUPOOL_POOL must be on");
  find_library();
}

// Otherwise a descriptor of this process would take a closed stream's number, and reach the program as that.
void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void announce(const Job& job, std::size_t modes, unsigned runs) {
  std::cerr << "cupool try runs this " << 1 + (1 + modes) * runs
            << " times: " << printable(shell_line(job.with({}))) << "\nOnce to warm up, then in turns "
            << runs << " times bare and " << runs << " times "
            << (modes == 1 ? "under cupool" : "in each of " + std::to_string(modes) + " modes")
            << ".\nWhatever it writes or sends, it does each time. Its output and the files that it writes "
               "here are compared, not shown. Ctrl-C "
               "stops.\n";
}

int show(const Trial& trial, bool json) {
  const Verdict verdict = judge(trial);
  if (json) {
    std::cout << result_json(trial, verdict) << '\n';
  } else {
    print_result(std::cout, trial, verdict);
  }
  std::cout.flush();
  return verdict.is_finding() ? kExitFinding : 0;
}

}  // namespace

int try_program(const Settings& settings, const TryOptions& options, const Strings& command) {
  if (!options.saved.empty()) {
    if (!command.empty()) throw Failure("--from shows a saved result, so it takes no program");
    return show(read_result(options.saved), options.json);
  }
  check(settings, options);
  const LineFilter filter{options.ignored,
                          options.metric ? std::optional(Metric(*options.metric)) : std::nullopt};
  const Job job = parse_job(command);
  const std::vector<Mode> modes = modes_to_try(take_choices_from_environment(), options.all);
  announce(job, modes.size(), options.runs);
  fill_closed_streams();
  Signals signals;
  const Trial trial = take_turns(job, modes, options, filter, signals);
  std::cerr << '\n';
  const int status = show(trial, options.json);
  signals.end_if_interrupted();
  return status;
}

}  // namespace cupool::cli
