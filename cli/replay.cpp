// cupool replay and cupool tune.
#include "pool/replay.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/report_text.h"
#include "cli/table.h"
#include "config/text.h"
#include "config/values.h"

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
  try {
    const Bytes capacity = parse_size(options.capacity);
    if (capacity < kPage || capacity > 1024 * kDefaultCapacity) throw BadValue("is out of range");
    return capacity;
  } catch (const BadValue& error) {
    throw Failure("--capacity: " + excerpt(options.capacity) + ' ' + error.what() +
                  "; it accepts a size such as 80G");
  }
}

Json replay_file(const Settings& settings, const ReplayOptions& options) {
  std::ifstream file(options.trace, std::ios::binary);
  if (!file) throw Failure(printable(options.trace) + ": " + errno_text(errno));
  std::error_code not_regular;
  const std::uintmax_t size = std::filesystem::file_size(options.trace, not_regular);
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  const char* const clear_line = on_terminal ? "\r\033[K" : "";
  Replay replay(settings, capacity_of(settings, options));
  try {
    TraceReader trace(file);
    replay.run(trace, [&] {
      const std::uint64_t read = trace.lines().bytes_read();
      if (on_terminal)
        std::cerr << clear_line << "replaying: " << (not_regular ? human_bytes(read) : percent(read, size));
    });
  } catch (const BadTrace& error) {
    std::cerr << clear_line;
    throw Failure(printable(options.trace) + ": " + error.what());
  }
  std::cerr << clear_line;
  return Json::parse(replay.report(std::filesystem::path(options.trace).filename()).text());
}

void note_cut(const Json& report, const ReplayOptions& options) {
  const Json& cut = report["replay"]["cut"];
  if (cut.is_string())
    std::cerr << "cupool: " << printable(options.trace) << ": " << cut.get<std::string>() << '\n';
}

struct Candidate {
  Bytes segment_size = 0;
  Bytes preallocate = 0;
  PoolFigures figures;
};

Candidate try_candidate(Settings settings, const ReplayOptions& options, MemoryKind kind,
                        Candidate candidate) {
  const bool device = kind == MemoryKind::device;
  (device ? settings.segment_size : settings.pinned_segment_size) = candidate.segment_size;
  std::vector<BlockBatch>& batches = device ? settings.preallocate : settings.pinned_preallocate;
  batches.assign(candidate.preallocate != 0 ? 1 : 0, {1, candidate.preallocate});
  candidate.figures = summarise(replay_file(settings, options)).total(kind);
  return candidate;
}

// The fewest misses among the candidates whose footprint is within 5% of the smallest.
const Candidate& best_of(const std::vector<Candidate>& candidates) {
  const auto peak = [](const Candidate& candidate) { return candidate.figures.peak_reserved_bytes; };
  const Bytes smallest = peak(*std::ranges::min_element(candidates, {}, peak));
  return *std::ranges::min_element(candidates, {}, [&](const Candidate& candidate) {
    const PoolFigures& figures = candidate.figures;
    return std::tuple(figures.failed_allocations, peak(candidate) > smallest + smallest / 20, figures.misses,
                      peak(candidate));
  });
}

std::string tune_kind(const Settings& settings, const ReplayOptions& options, MemoryKind kind, Bytes peak) {
  std::vector<Candidate> candidates;
  for (Bytes size = 2 * kMiB; size <= 512 * kMiB; size *= 4)
    candidates.push_back(try_candidate(settings, options, kind, {size}));
  const Bytes segment_size = best_of(candidates).segment_size;
  for (const Bytes share : {Bytes{100}, Bytes{105}, Bytes{110}}) {
    const Bytes room = round_up(peak * share / 100, kPage);
    if (room != candidates.back().preallocate)
      candidates.push_back(try_candidate(settings, options, kind, {segment_size, room}));
  }
  const Candidate& best = best_of(candidates);
  Table table("rrrrrrl");
  table.add(
      {std::string(name_of(kind)) + " segment", "preallocate", "peak held", "of live", "misses", "refused"});
  for (const Candidate& candidate : candidates) {
    const PoolFigures& figures = candidate.figures;
    table.add({format_size(candidate.segment_size),
               candidate.preallocate != 0 ? format_size(candidate.preallocate) : "-",
               human_bytes(figures.peak_reserved_bytes),
               ratio(figures.peak_reserved_bytes, figures.peak_occupied_bytes),
               std::to_string(figures.misses) + " (" + percent(figures.misses, figures.allocations) + ')',
               std::to_string(figures.failed_allocations), &candidate == &best ? "<- recommended" : ""});
  }
  std::cout << table << '\n';
  const std::string prefix = kind == MemoryKind::device ? "export CUPOOL_" : "export CUPOOL_PINNED_";
  return prefix + "SEGMENT_SIZE=" + format_size(best.segment_size) + '\n' +
         (best.preallocate != 0 ? prefix + "PREALLOCATE=" + format_size(best.preallocate) + '\n' : "");
}

}  // namespace

int replay(const Settings& settings, const ReplayOptions& options) {
  const Json report = replay_file(settings, options);
  note_cut(report, options);
  if (options.json) {
    std::cout << report << '\n';
  } else {
    print_summary(std::cout, summarise(report));
  }
  return summarise(report).consistent ? 0 : kExitFinding;
}

int tune(const Settings& settings, const ReplayOptions& options) {
  if (std::filesystem::exists(options.trace) && !std::filesystem::is_regular_file(options.trace)) {
    throw Failure(printable(options.trace) +
                  ": tune reads the trace several times, so it needs a plain file");
  }
  const Json first = replay_file(settings, options);
  note_cut(first, options);
  std::string lines;
  for (const MemoryKind kind : {MemoryKind::device, MemoryKind::pinned}) {
    Bytes peak = 0;
    for (const PoolFigures& pool : summarise(first).pools) {
      if (pool.kind == kind) peak = std::max(peak, pool.peak_occupied_bytes);
    }
    if (peak != 0) lines += tune_kind(settings, options, kind, peak);
  }
  if (lines.empty()) throw Failure(printable(options.trace) + ": the trace has no allocations to tune for");
  std::cout << lines;
  return 0;
}

}  // namespace cupool::cli
