// When a report is written and under which name. Nothing here calls CUDA, and nothing throws.
#pragma once

#include <string>

namespace cupool {

// For "exit" and "periodic": the path that CUPOOL_REPORT names. Says whether the pools were consistent.
bool write_main_report(const char* reason) noexcept;
// Beside the main report, numbered so that none overwrites another. Gives the path, or an empty string.
std::string write_numbered_report(const char* reason) noexcept;
bool write_report_to(const std::string& pattern) noexcept;
// Rate-limited.
void report_out_of_memory(bool beyond_capacity) noexcept;
// A report without the lists and the check, cheap enough to ask for every second.
std::string totals_report();

}  // namespace cupool
