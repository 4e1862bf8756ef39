// File name patterns: %n program, %p pid, %h host, %r rank, %q{VAR} a variable, %% a percent sign.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cupool {

struct ProcessIdentity {
  std::string program;
  std::string host;
  long pid = 0;
  std::optional<long> rank;
};

ProcessIdentity identify_this_process();

// Throws BadValue on a malformed pattern.
std::string expand_pattern(std::string_view pattern, const ProcessIdentity& process);

// "out/a.json" and "7" give "out/a.7.json".
std::string tag_path(std::string_view path, std::string_view tag);

}  // namespace cupool
