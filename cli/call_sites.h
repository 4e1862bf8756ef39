// Names a report's call stacks with addr2line, and groups memory by them.
#pragma once

#include "cli/summary.h"

namespace cupool::cli {

// Frames whose module or symbolizer is not on this machine stay as module+offset.
std::vector<CallSite> call_sites_of(const Json& report);

}  // namespace cupool::cli
