// Runs a command once and measures it.
#pragma once

#include "cli/commands/try/cards.h"
#include "cli/commands/try/input.h"
#include "cli/commands/try/process_tree.h"
#include "cli/commands/try/scratch.h"
#include "cli/commands/try/signals.h"
#include "cli/commands/try/trial.h"

namespace cupool::cli::trying {

struct Measured {
  Run run;
  Output output;
  Output error_output;  // Without cupool's own messages.
  WrittenFiles files;
  Strings last_words;

  [[nodiscard]] const std::optional<std::string>& printed_time() const {
    return output.metric ? output.metric : error_output.metric;
  }
};

class Runner {
 public:
  Runner(Signals& signals, LineFilter filter, WatchedPaths paths);

  // The value for a path setting that keeps cupool's files out of the user's way.
  [[nodiscard]] std::string private_path(const std::string& extension) const;
  // Nothing if it was interrupted. Throws Failure if it cannot be started.
  std::optional<Measured> run(const Strings& command);

 private:
  Signals& signals_;
  LineFilter filter_;
  Scratch scratch_;
  std::filesystem::path cupool_files_ = scratch_.path() / "files";
  Input input_{scratch_.path()};
  WatchedFiles files_;
  Cards cards_;
  ProcessTree all_runs_;  // An interruption also ends what earlier runs left behind.
};

}  // namespace cupool::cli::trying
