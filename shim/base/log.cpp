#include "shim/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <mutex>

#include "shim/base/files.h"

namespace cupool {
namespace {

// Goes round stdio, whose locks and state belong to the program.
class DescriptorSink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    write_all(STDERR_FILENO, {line.data(), line.size()});
  }
  void flush_() override {}
};

// Never destroyed: the program may allocate from its last destructor.
constinit spdlog::logger* logger = nullptr;

spdlog::level::level_enum spdlog_level(LogLevel level) {
  return static_cast<spdlog::level::level_enum>(level);
}
static_assert(static_cast<int>(LogLevel::warn) == spdlog::level::warn &&
              static_cast<int>(LogLevel::off) == spdlog::level::off);

}  // namespace

void start_log(LogLevel level) {
  auto started = std::make_unique<spdlog::logger>("cupool", std::make_shared<DescriptorSink>());
  started->set_pattern("%n: %l: %v");
  started->set_level(spdlog_level(level));
  started->set_error_handler([](const std::string&) {});
  logger = started.release();
}

void log(LogLevel level, std::string_view message) noexcept {
  if (logger == nullptr) return;
  try {
    logger->log(spdlog_level(level), spdlog::string_view_t(message.data(), message.size()));
  } catch (const std::exception&) {
    return;  // There is nowhere left to say so.
  }
}

void log_violations(const std::vector<std::string>& violations) {
  for (const std::string& violation : violations) log(LogLevel::error, "invariant violated: " + violation);
}

}  // namespace cupool
