// The verdict in plain words.
#pragma once

#include "cli/commands/try/verdict.h"

namespace cupool::cli::trying {

std::string seconds_text(double seconds);
// A time whose unit only the program knows.
std::string metric_text(double time);
// Such as "the file a.csv changes", for a file that is a difference.
std::string change_text(const FileAgreement& file);
// "exit 3" or "signal 11".
std::string status_text(int status);
// "1.52x faster", "12% slower" or "no difference".
std::string change_text(const Timing& timing);

std::string headline(const Trial& trial, const Verdict& verdict);
// What the reader must know before acting on the headline.
Strings caveats(const Trial& trial, const Verdict& verdict);

}  // namespace cupool::cli::trying
