// The subcommands. Each gives the exit status, or throws Failure.
#pragma once

#include <array>

#include "cli/base/failure.h"
#include "config/options.h"
#include "pool/formats/control.h"

namespace cupool::cli {

// The opt-in settings that measure best; see docs/free-modes.md.
inline constexpr std::array<std::pair<const char*, const char*>, 3> kFast{
    {{"free", "defer"}, {"async", "on"}, {"fill", "none"}}};

struct TryOptions {
  unsigned runs = 5;  // The fewest of which the fastest and the slowest can be set aside.
  bool all = false;
  bool json = false;
  Strings ignored;
  Strings compared_paths;
  Strings ignored_files;
  std::optional<std::string> metric;
  std::string saved;
};
int try_program(const Settings& settings, const TryOptions& options, const Strings& command);

enum class ConfigFormat : std::uint8_t { text, json, markdown };
int show_config(const Settings& settings, ConfigFormat format);

struct ReplayOptions {
  std::string trace;
  std::string capacity;
  bool json = false;
};
int replay(const Settings& settings, const ReplayOptions& options);
int tune(const Settings& settings, const ReplayOptions& options);

struct ReportOptions {
  Strings paths;
  std::string html;
  bool check = false;
  bool leaks = false;
};
int report(const ReportOptions& options);
int diff(const std::string& before, const std::string& after);

int dump(int pid);
int trim(int pid);
int watch(int pid, const std::string& interval, unsigned count);

struct DoctorOptions {
  std::string program;
  bool bandwidth = false;
  Strings sizes{"64K", "4M", "256M"};
  bool probe = false;  // This is the preloaded child that doctor starts.
};
int doctor(const DoctorOptions& options);

}  // namespace cupool::cli
