// cupool replay.
#include "cli/commands/replay.h"

#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/base/terminal.h"
#include "cli/commands/flag_value.h"
#include "cli/replay/replay.h"
#include "cli/views/report_text.h"
#include "cli/views/table.h"
#include "config/text.h"

namespace cupool::cli {
namespace {

Bytes capacity_of(const Settings& settings, const ReplayOptions& options) {
  constexpr Bytes kDefaultCapacity = 1024 * kGiB;
  const auto is_share = [](const std::optional<Quota>& quota) { return quota && quota->percent; };
  if (options.capacity.empty()) {
    if (is_share(settings.limit) || is_share(settings.cache_limit) || is_share(settings.pinned_limit)) {
      throw Failure("a limit in percent needs --capacity, such as --capacity 80G");
    }
    return kDefaultCapacity;
  }
  return parse_size_flag("--capacity", options.capacity, "a size such as 80G", kPage,
                         1024 * kDefaultCapacity);
}

// Gives the trace's version.
std::uint64_t run_file(Replay& replay, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Failure(printable(path) + ": " + errno_text(errno));
  std::error_code not_regular;
  const std::uintmax_t size = std::filesystem::file_size(path, not_regular);
  const bool on_terminal = stderr_is_terminal();
  const char* const clear_line = on_terminal ? kClearLine : "";
  try {
    TraceReader trace(file);
    replay.run(trace, [&] {
      const std::uint64_t read = trace.lines().bytes_read();
      if (on_terminal)
        std::cerr << clear_line << "replaying: " << (not_regular ? human_bytes(read) : percent(read, size));
    });
    std::cerr << clear_line;
    return trace.version();
  } catch (const BadTrace& error) {
    std::cerr << clear_line;
    throw Failure(printable(path) + ": " + error.what());
  }
}

}  // namespace

std::string replay_file(const Settings& settings, const ReplayOptions& options) {
  if (settings.pool != PoolMode::on) throw Failure("a replay always pools, so CUPOOL_POOL must be on");
  Replay replay(settings, capacity_of(settings, options));
  // Version 1 has its managed rows in a second file.
  const std::string managed_rows = tag_path(options.trace, "managed");
  if (run_file(replay, options.trace) == 1 && std::filesystem::is_regular_file(managed_rows))
    run_file(replay, managed_rows);
  return replay.report(std::filesystem::path(options.trace).filename()).text();
}

void note_what_was_left_out(const Json& report, const ReplayOptions& options) {
  const Json& replay = report["replay"];
  const std::string prefix = "cupool: " + printable(options.trace) + ": ";
  if (replay["cut"].is_string()) std::cerr << prefix << replay["cut"].get<std::string>() << '\n';
  for (const auto& [key, what] :
       {std::pair("unmatched_frees", "frees of blocks that the trace has not allocated"),
        {"foreign_lines", "lines that are not rows of the trace"}}) {
    if (replay.contains(key))
      std::cerr << prefix << "skipped " << what << ": " << replay[key]["count"] << ", the first in line "
                << replay[key]["first_line"] << '\n';
  }
}

int replay(const Settings& settings, const ReplayOptions& options) {
  const std::string text = replay_file(settings, options);
  const Json report = Json::parse(text);
  note_what_was_left_out(report, options);
  if (options.json) {
    std::cout << text;
  } else {
    print_summary(std::cout, summarise(report));
  }
  return summarise(report).consistent ? 0 : kExitFinding;
}

}  // namespace cupool::cli
