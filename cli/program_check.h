// Why a program might not be pooled, as far as its file shows.
#pragma once

#include "cli/commands.h"

namespace cupool::cli {

struct Finding {
  enum class Verdict : std::uint8_t { ok, note, problem };
  Verdict verdict = Verdict::ok;
  std::string text;
};

std::vector<Finding> check_program(const std::string& name);

}  // namespace cupool::cli
