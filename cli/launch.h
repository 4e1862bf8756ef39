// Finding the library and starting other programs.
#pragma once

#include <filesystem>
#include <optional>

#include "cli/commands.h"

namespace cupool::cli {

std::filesystem::path own_path();
std::filesystem::path find_library();
// Adds the library to this process's LD_PRELOAD, for the programs that it starts.
void add_preload();

// The program's standard output, or nothing if it cannot be started or fails. No shell is involved.
std::optional<std::string> output_of(const Strings& command);

}  // namespace cupool::cli
