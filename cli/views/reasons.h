// Why cupool has left calls to the driver, in plain words.
#pragma once

#include "cli/readers/summary.h"

namespace cupool::cli {

struct LeftToDriver {
  std::string_view what;
  std::string_view cure;  // Empty if there is nothing that the user can do.
  Activity activity;
};

// The reasons that occurred, with the most time first.
std::vector<LeftToDriver> reasons_of(const Summary& summary);
// Headings and rows for the costliest of them, or nothing.
std::vector<Strings> reason_rows(const Summary& summary);

}  // namespace cupool::cli
