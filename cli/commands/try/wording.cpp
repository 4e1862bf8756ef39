#include "cli/commands/try/wording.h"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "config/text.h"

namespace cupool::cli::trying {
namespace {

using Kind = Agreement::Kind;

// Noise above this could hide a gain that is worth having.
constexpr double kWideNoise = 0.1;
// A note names this many files, and counts the rest.
constexpr std::size_t kFilesNamed = 3;

std::string share_text(double share) { return decimal(100 * share, 0) + '%'; }

std::string both_times(const Trial& trial) {
  const auto text_of = trial.is_judged_by_metric() ? metric_text : seconds_text;
  return text_of(typical(trial.judged(trial.given()))) + " against " +
         text_of(typical(trial.judged(trial.bare()))) + " bare" +
         (trial.is_judged_by_metric() ? " by its own clock" : "");
}

// Such as "a.log, b.log, c.log and 2 more". Empty if there are none.
std::string names_of(const FileAgreements& files, FileAgreement::Kind kind) {
  std::string names;
  std::size_t count = 0;
  for (const FileAgreement& file : files.each) {
    if (file.kind == kind && ++count <= kFilesNamed) names += (count > 1 ? ", " : "") + file.path;
  }
  return count > kFilesNamed ? names + " and " + std::to_string(count - kFilesNamed) + " more" : names;
}

void add_file_caveats(const FileAgreements& files, Strings& notes) {
  using enum FileAgreement::Kind;
  for (const auto& [kind, words] :
       {std::pair(
            varies,
            "These files vary between bare runs, so at most the lines that those agree on were compared: "),
        {irregular, "Only some runs wrote these files, so they were not compared: "},
        {unread, "These files were unreadable or too large, so they were not compared: "}}) {
    if (const std::string names = names_of(files, kind); !names.empty()) notes.push_back(words + names + '.');
  }
  if (!files.complete) {
    notes.emplace_back(
        "There were too many files to look at them all. Name the results with --compare PATH, or leave "
        "folders out "
        "with --ignore-files PATTERN.");
  }
}

void add_output_caveats(const Series& series, Strings& notes) {
  const bool has_same_file = series.files && !names_of(*series.files, FileAgreement::Kind::same).empty();
  if (series.output.kind == Kind::varies) {
    notes.emplace_back(
        "The output varies between bare runs, so only the parts that they agree on were compared. Check the "
        "results yourself.");
  } else if (series.output.kind == Kind::empty && !has_same_file) {
    notes.emplace_back(
        "The program printed nothing to compare on its standard output. Check its results yourself.");
  }
  if (series.error_output.kind == Kind::differs)
    notes.push_back("Its standard error differs under " + series.name + ", which the verdict leaves aside.");
  if (series.files) add_file_caveats(*series.files, notes);
}

void add_growth(const char* memory, const MemoryPeak& bare, const MemoryPeak& preloaded, Strings& notes) {
  if (bare.bytes && preloaded.bytes > bare.bytes && !preloaded.is_as_bare)
    notes.push_back("It needs " + human_bytes(*preloaded.bytes - *bare.bytes) + " more " + memory +
                    " memory at its peak.");
}

void add_launch_caveats(const Trial& trial, Strings& notes) {
  if (trial.launch == Launch::direct) return;
  if (trial.launch == Launch::launcher_wrapped) {
    notes.emplace_back(
        "The launcher itself was preloaded, which may not reach ranks on other machines. To reach them, "
        "write \"cupool run --\" before the program in the line that you try.");
  }
  if (std::ranges::none_of(trial.given().runs, &Run::saw_cupool_work))
    notes.emplace_back("cupool saw no rank on this machine use GPU memory.");
}

}  // namespace

std::string seconds_text(double seconds) {
  if (seconds < 1) return decimal(seconds * 1000, seconds < 0.1 ? 1 : 0) + " ms";
  return decimal(seconds, seconds < 100 ? 2 : 0) + " s";
}

std::string metric_text(double time) {
  std::ostringstream text;
  text << std::setprecision(4) << time;
  return text.str();
}

std::string change_text(const FileAgreement& file) {
  const char* change = file.kind == FileAgreement::Kind::missing ? " is not written"
                       : file.kind == FileAgreement::Kind::extra ? " is written only"
                                                                 : " changes";
  return "the file " + printable(file.path) + change;
}

std::string status_text(int status) {
  return status >= 0 ? "exit " + std::to_string(status) : "signal " + std::to_string(-std::int64_t{status});
}

std::string change_text(const Timing& timing) {
  if (timing.change == Change::none) return "no difference";
  return timing.change == Change::faster ? decimal(timing.speedup, 2) + "x faster"
                                         : share_text(1 / timing.speedup - 1) + " slower";
}

std::string headline(const Trial& trial, const Verdict& verdict) {
  const std::optional<Timing>& timing = verdict.assessments.at(1).timing;
  switch (verdict.outcome()) {
    case Outcome::fails_bare:
      return "The program fails without cupool (" + status_text(trial.bare().runs.back().status) +
             "), so there is nothing to compare.";
    case Outcome::fails:
      return "Do not use cupool like this: the program fails under it (" +
             status_text(trial.given().runs.back().status) + "), and did not fail bare.";
    case Outcome::output_differs:
      if (const FileAgreement* file = trial.given().file_that_differs())
        return "Do not use cupool like this: " + change_text(*file) + " under it.";
      return "Do not use cupool like this: the program's output changes under it.";
    case Outcome::unused:
      return "cupool has nothing to do here: it saw the program use no GPU memory.";
    case Outcome::faster:
      return "cupool helps: the program is " + change_text(*timing) + ", " + both_times(trial) + '.';
    case Outcome::slower:
      return "cupool does not help: the program is " + change_text(*timing) + ", " + both_times(trial) + '.';
    case Outcome::no_difference:
      return "cupool makes no difference: " + both_times(trial) + " is within the noise of " +
             share_text(timing->noise) + '.';
    case Outcome::interrupted:
      break;
  }
  return "Interrupted, so there is no verdict.";
}

Strings caveats(const Trial& trial, const Verdict& verdict) {
  const Assessment& bare = verdict.assessments.at(0);
  const Assessment& given = verdict.assessments.at(1);
  Strings notes;
  if (given.outcome == Outcome::output_differs)
    notes.emplace_back(
        "If only a line with a timing changed, leave it out with --ignore TEXT and try again.");
  if (given.outcome == Outcome::output_differs && trial.given().file_that_differs() != nullptr)
    notes.emplace_back("If that file is not a result, leave it out with --ignore-files PATTERN.");
  if (given.outcome == Outcome::unused)
    notes.emplace_back("If it does use CUDA, \"cupool doctor PROGRAM\" says what may keep cupool out.");
  if (!verdict.advised || verdict.is_finding() || given.outcome == Outcome::unused) return notes;

  if (trial.metric && !trial.is_judged_by_metric())
    notes.emplace_back("Some runs printed no time for --metric, so the verdict rests on the wall time.");
  if (given.outcome == Outcome::no_difference && given.timing->noise > kWideNoise)
    notes.emplace_back("That much noise could hide a real difference; more --runs would narrow it.");
  if (given.outcome == Outcome::faster) {
    add_growth("GPU", bare.peak_gpu, given.peak_gpu, notes);
    add_growth("host", bare.peak_host, given.peak_host, notes);
  }
  add_output_caveats(trial.given(), notes);
  add_launch_caveats(trial, notes);
  return notes;
}

}  // namespace cupool::cli::trying
