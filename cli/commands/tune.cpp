// cupool tune.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/base/terminal.h"
#include "cli/commands/replay.h"
#include "cli/commands/tune/nudges.h"
#include "cli/readers/summary.h"
#include "cli/replay/replay.h"
#include "cli/views/table.h"
#include "config/text.h"
#include "config/values.h"
#include "pool/allocator/from_settings.h"

namespace cupool::cli {
namespace {

using tuning::kNudgePercent;
using tuning::kNudges;

// This much more memory is a fair price for fewer misses.
constexpr double kFootprintAllowance = 1.05;

struct Workload {
  const Settings& settings;
  const std::string& trace;
  Bytes capacity;
  MemoryKind kind;
};

struct Candidate {
  Bytes segment_size = 0;
  Bytes preallocate = 0;
  bool other_segment = false;        // Than the settings give.
  std::vector<PoolFigures> replays;  // One for each nudge.

  [[nodiscard]] const PoolFigures& recorded() const { return replays.front(); }
  [[nodiscard]] std::uint64_t most(std::uint64_t PoolFigures::*figure) const {
    return std::ranges::max(replays, {}, figure).*figure;
  }
  [[nodiscard]] const PoolFigures& most_wasteful() const {
    return *std::ranges::max_element(replays, {}, [](const PoolFigures& figures) {
      return static_cast<double>(figures.peak_reserved_bytes) /
             static_cast<double>(std::max<Bytes>(figures.peak_occupied_bytes, 1));
    });
  }
};

PoolFigures replay_nudged(const Workload& load, const Settings& settings, tuning::Nudge nudge) {
  std::ifstream file(load.trace, std::ios::binary);
  TraceReader trace(file);
  Replay replay(settings, load.capacity, nudge);
  replay.run(trace);
  return summarise(Json::parse(replay.report(load.trace).text())).total(load.kind);
}

Candidate try_candidate(const Workload& load, Bytes segment_size, Bytes preallocate) {
  Settings settings = load.settings;
  settings.*traits_of(load.kind).segment_size = segment_size;
  (settings.*traits_of(load.kind).preallocate).assign(preallocate != 0 ? 1 : 0, {1, preallocate});
  const bool on_terminal = stderr_is_terminal();
  Candidate candidate{segment_size, preallocate,
                      segment_size != load.settings.*traits_of(load.kind).segment_size};
  for (const tuning::Nudge& nudge : kNudges) {
    if (on_terminal) {
      std::cerr << "replaying: segment " << format_size(segment_size) << ", preallocate "
                << format_size(preallocate) << ", " << candidate.replays.size() + 1 << " of "
                << kNudges.size();
    }
    candidate.replays.push_back(replay_nudged(load, settings, nudge));
    if (on_terminal) std::cerr << kClearLine;
  }
  return candidate;
}

// Its footprint over the rival's at the same sizes, where that is worst.
double excess_over(const Candidate& rival, const Candidate& candidate) {
  double worst = 1;
  for (std::size_t nudge = 0; nudge < kNudges.size(); ++nudge) {
    // One that runs out holds less only because it serves less.
    if (rival.replays[nudge].failed_allocations != 0) continue;
    worst = std::max(worst, static_cast<double>(candidate.replays[nudge].peak_reserved_bytes) /
                                static_cast<double>(rival.replays[nudge].peak_reserved_bytes));
  }
  return worst;
}

// Misses vary by a few percent between sizes that were not tried, so another segment size has to gain more.
double weighted_misses(const Candidate& candidate) {
  constexpr double kHandicap = 1.05;
  return static_cast<double>(candidate.most(&PoolFigures::misses)) *
         (candidate.other_segment ? kHandicap : 1);
}

// Each candidate counts at its worst. The fewest misses win, among those whose footprint stays near both
// that of the present segment size and the smallest.
const Candidate& best_of(const std::vector<Candidate>& candidates) {
  const Candidate& present = *std::ranges::find(candidates, false, &Candidate::other_segment);
  const auto excess = [&](const Candidate& candidate) {
    double worst = 1;
    for (const Candidate& rival : candidates) worst = std::max(worst, excess_over(rival, candidate));
    return worst;
  };
  const double least = excess(*std::ranges::min_element(candidates, {}, excess));
  return *std::ranges::min_element(candidates, {}, [&](const Candidate& candidate) {
    return std::tuple(candidate.recorded().failed_allocations,
                      candidate.most(&PoolFigures::failed_allocations) != 0,
                      excess_over(present, candidate) > kFootprintAllowance,
                      excess(candidate) > least * kFootprintAllowance, weighted_misses(candidate),
                      candidate.other_segment, excess(candidate));
  });
}

void print_candidates(const std::vector<Candidate>& candidates, const Candidate& best, MemoryKind kind) {
  Table table("rrrrrrrrl");
  table.add({std::string(name_of(kind)) + " segment", "preallocate", "peak held", "of live", "misses",
             "refused", "worst of live", "worst misses"});
  for (const Candidate& candidate : candidates) {
    const PoolFigures& figures = candidate.recorded();
    const PoolFigures& worst = candidate.most_wasteful();
    table.add({format_size(candidate.segment_size),
               candidate.preallocate != 0 ? format_size(candidate.preallocate) : "-",
               human_bytes(figures.peak_reserved_bytes),
               ratio(figures.peak_reserved_bytes, figures.peak_occupied_bytes),
               std::to_string(figures.misses) + " (" + percent(figures.misses, figures.allocations) + ')',
               std::to_string(figures.failed_allocations),
               candidate.most(&PoolFigures::failed_allocations) != 0
                   ? "runs out"
                   : ratio(worst.peak_reserved_bytes, worst.peak_occupied_bytes),
               std::to_string(candidate.most(&PoolFigures::misses)),
               &candidate == &best && figures.failed_allocations == 0 ? "<- recommended" : ""});
  }
  std::cout << table << "The worst figures, with the sizes moved by up to " << kNudgePercent
            << "%, decide.\n\n";
}

std::string tune_kind(const Workload& load, Bytes peak) {
  std::set<Bytes> sizes{load.settings.*traits_of(load.kind).segment_size};
  for (Bytes size = 2 * kMiB; size <= 512 * kMiB; size *= 4) sizes.insert(size);
  std::vector<Candidate> candidates;
  for (const Bytes size : sizes) candidates.push_back(try_candidate(load, size, 0));
  const Bytes segment_size = best_of(candidates).segment_size;
  for (const Bytes share : {Bytes{100}, Bytes{105}, Bytes{110}}) {
    const Bytes room = round_up(peak * share / 100, kPage);
    if (room != candidates.back().preallocate) candidates.push_back(try_candidate(load, segment_size, room));
  }
  const Candidate& best = best_of(candidates);
  print_candidates(candidates, best, load.kind);
  const std::string memory = std::string(name_of(load.kind)) + " memory runs out";
  if (best.recorded().failed_allocations != 0)
    throw Failure("with every setting, " + memory + "; raise the limit or --capacity", kExitFinding);
  if (best.most(&PoolFigures::failed_allocations) != 0)
    std::cerr << "cupool: with every setting, " << memory << " if the sizes move by " << kNudgePercent
              << "%\n";
  if (best.preallocate != 0 && pool_config_for(load.settings, load.kind).isolates)
    std::cout << "Preallocated blocks share segments, so an IPC importer of one can reach the others.\n\n";
  const std::string prefix = "export " + std::string(traits_of(load.kind).prefix);
  return prefix + "SEGMENT_SIZE=" + format_size(best.segment_size) + '\n' +
         (best.preallocate != 0 ? prefix + "PREALLOCATE=" + format_size(best.preallocate) + '\n' : "");
}

}  // namespace

int tune(const Settings& settings, const ReplayOptions& options) {
  if (std::filesystem::exists(options.trace) && !std::filesystem::is_regular_file(options.trace)) {
    throw Failure(printable(options.trace) +
                  ": tune reads the trace several times, so it needs a plain file");
  }
  const Json first = Json::parse(replay_file(settings, options));
  note_what_was_left_out(first, options);
  const Summary summary = summarise(first);
  std::string lines;
  for (const KindTraits& traits : kMemoryKinds) {
    if (traits.preallocate == nullptr) continue;
    const MemoryKind kind = traits.kind;
    Bytes peak = 0;
    for (const PoolFigures& pool : summary.pools) {
      if (pool.kind == kind) peak = std::max(peak, pool.peak_occupied_bytes);
    }
    // A few pinned words beside the real load are not worth a setting.
    if (peak != 0 && (lines.empty() || peak > kMiB))
      lines += tune_kind({settings, options.trace, first.at("pools").at(0).at("capacity_bytes"), kind}, peak);
  }
  if (lines.empty())
    throw Failure(printable(options.trace) +
                  ": the trace has no allocations to tune for, of device or pinned memory");
  std::cout << lines;
  return 0;
}

}  // namespace cupool::cli
