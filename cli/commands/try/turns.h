// Runs the job in each mode, in turns.
#pragma once

#include "cli/commands/commands.h"
#include "cli/commands/try/job.h"
#include "cli/commands/try/modes.h"
#include "cli/commands/try/output.h"
#include "cli/commands/try/signals.h"

namespace cupool::cli::trying {

// Ends early at a signal, when a bare run fails, or when every other mode has failed. Throws Failure.
Trial take_turns(const Job& job, const std::vector<Mode>& modes, const TryOptions& options,
                 const LineFilter& filter, Signals& signals);

}  // namespace cupool::cli::trying
