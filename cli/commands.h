// The subcommands. Each gives the exit status, or throws Failure.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "config/options.h"
#include "pool/control.h"

namespace cupool::cli {

inline constexpr int kExitFinding = 1;  // The command worked, and what it found is bad.
inline constexpr int kExitBadInput = 2;

struct Failure : std::runtime_error {
  explicit Failure(const std::string& message, int exit_status = kExitBadInput)
      : std::runtime_error(message), status(exit_status) {}
  int status;
};

using Strings = std::vector<std::string>;

enum class ConfigFormat : std::uint8_t { text, json, markdown };
int show_config(const Settings& settings, ConfigFormat format);

int run_preloaded(const Strings& command);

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
