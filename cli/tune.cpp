// cupool tune.
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/replay.h"
#include "cli/summary.h"
#include "cli/table.h"
#include "config/text.h"
#include "config/values.h"

namespace cupool::cli {
namespace {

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
               std::to_string(figures.failed_allocations),
               &candidate == &best && figures.failed_allocations == 0 ? "<- recommended" : ""});
  }
  std::cout << table << '\n';
  if (best.figures.failed_allocations != 0)
    throw Failure("with every setting, " + std::string(name_of(kind)) +
                      " memory runs out; raise the limit or --capacity",
                  kExitFinding);
  const std::string prefix = kind == MemoryKind::device ? "export CUPOOL_" : "export CUPOOL_PINNED_";
  return prefix + "SEGMENT_SIZE=" + format_size(best.segment_size) + '\n' +
         (best.preallocate != 0 ? prefix + "PREALLOCATE=" + format_size(best.preallocate) + '\n' : "");
}

}  // namespace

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
    // A few pinned words beside the real load are not worth a setting.
    if (peak != 0 && (lines.empty() || peak > kMiB)) lines += tune_kind(settings, options, kind, peak);
  }
  if (lines.empty()) throw Failure(printable(options.trace) + ": the trace has no allocations to tune for");
  std::cout << lines;
  return 0;
}

}  // namespace cupool::cli
