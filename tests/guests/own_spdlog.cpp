// A program with its own spdlog, exported, and set up unlike cupool's.
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "tests/support/gpu.h"

int main() try {
  spdlog::logger own("own", std::make_shared<spdlog::sinks::stdout_sink_mt>());
  own.set_pattern("%n says %v");
  own.info("before");
  use_primary_context();
  OK(cuMemFree(allocate(kKiB)));
  own.info("after");
} catch (const std::exception&) {
  return 1;
}
