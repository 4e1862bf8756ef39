// What cupool replay and cupool tune share.
#pragma once

#include "cli/commands/commands.h"
#include "cli/readers/summary.h"

namespace cupool::cli {

// Gives the report's JSON. Throws Failure.
std::string replay_file(const Settings& settings, const ReplayOptions& options);
// Tells the user if the trace was cut off, or if lines were skipped.
void note_what_was_left_out(const Json& report, const ReplayOptions& options);

}  // namespace cupool::cli
