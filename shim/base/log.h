// Messages on stderr. Only log.cpp includes spdlog, which is slow to compile.
#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"

namespace cupool {

void start_log(LogLevel level);
[[gnu::noinline]] void log(LogLevel level, std::string_view message) noexcept;

void log_violations(const std::vector<std::string>& violations);

// A warning that is given once in the life of the process.
class WarnOnce {
 public:
  void operator()(std::string_view message) noexcept {
    if (!given_.exchange(true)) log(LogLevel::warn, message);
  }

 private:
  std::atomic<bool> given_ = false;
};

}  // namespace cupool
