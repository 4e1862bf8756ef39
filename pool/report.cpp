#include "pool/report.h"

#include "config/text.h"
#include "pool/checker.h"

namespace cupool {
namespace {

// Bounds the report's size and the memory to build it. The totals always cover everything.
constexpr std::size_t kMostListed = 100'000;

double share(Bytes part, Bytes whole) { return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole); }

void add_totals(Json& entry, const ArenaTotals& totals, const Counters& counters, const Budget& budget) {
  entry["allocated_bytes"] = totals.allocated;
  entry["occupied_bytes"] = totals.occupied;
  entry["reserved_bytes"] = totals.reserved;
  entry["cached_bytes"] = totals.cached + totals.unused_preallocated;
  entry["stranded_bytes"] = totals.stranded();
  entry["preallocated_bytes"] = totals.preallocated;
  entry["segments"] = totals.segments;
  entry["live_block_count"] = totals.live_blocks;
#define CUPOOL_FIELD(name, help) entry[#name] = counters.name;
  CUPOOL_COUNTERS(CUPOOL_FIELD)
#undef CUPOOL_FIELD
  const bool limited = budget.limit() != Budget::kUnlimited;
  entry["capacity_bytes"] = budget.capacity();
  entry["limit_bytes"] = limited ? Json(budget.limit()) : Json();
  entry["limit_used"] = limited ? Json(share(budget.held(), budget.limit())) : Json();
}

Json sizes_json(const Counters& counters) {
  Json sizes = Json::array();
  for (std::size_t power = 0; power < 64; ++power) {
    const SizeCounts& counts = counters.by_size.at(power);
    if (counts.hits + counts.misses == 0) continue;
    sizes.push_back({{"up_to_bytes", Bytes{1} << power}, {"hits", counts.hits}, {"misses", counts.misses}});
  }
  return sizes;
}

void add_history(Json& entry, const PoolState& state, Nanoseconds now) {
  Json timeline = Json::array();
  for (const Timeline::Sample& sample : state.timeline.samples_until(now)) {
    timeline.push_back({sample.time, sample.allocated, sample.reserved});
  }
  Json failures = Json::array();
  for (const OutOfMemoryEvent& event : state.out_of_memory) {
    failures.push_back({{"time_ns", event.time},
                        {"cause", event.over_limit ? "limit" : "driver"},
                        {"requested_bytes", event.requested},
                        {"allocated_bytes", event.allocated},
                        {"reserved_bytes", event.reserved},
                        {"stranded_bytes", event.stranded},
                        {"live_block_count", event.live_blocks}});
  }
  Json sites = Json::array();
  for (SiteId site = 1; site < state.sites.size(); ++site) {
    const SiteTotals::Usage live = state.sites.live(site);
    const SiteTotals::Usage at_peak = state.sites.at_peak(site);
    if (live.blocks + at_peak.blocks == 0) continue;
    sites.push_back({{"stack", site},
                     {"live_bytes", live.bytes},
                     {"live_blocks", live.blocks},
                     {"bytes_at_peak", at_peak.bytes},
                     {"blocks_at_peak", at_peak.blocks}});
  }
  entry["out_of_memory"] = std::move(failures);
  entry["call_sites"] = std::move(sites);
  entry["timeline"] = std::move(timeline);
}

bool in_use(const Block& block) { return block.state == BlockState::live || block.state == BlockState::freeing; }

const char* state_name(const Block& block) {
  if (in_use(block)) return "live";
  if (block.state == BlockState::pending) return "pending";
  return block.state == BlockState::retired ? "retired" : "free";
}

// Neighbours in the same state make one run.
Json runs_json(const Arena& arena, const Segment& segment, std::size_t& listed) {
  Json runs = Json::array();
  for (BlockId id = segment.first; id != kNone && listed < kMostListed; ++listed) {
    const Block& first = arena.blocks()[id];
    Bytes bytes = 0;
    for (; id != kNone && state_name(arena.blocks()[id]) == state_name(first); id = arena.blocks()[id].above) {
      bytes += arena.blocks()[id].size;
    }
    runs.push_back({first.address - segment.range.base, bytes, state_name(first)});
  }
  return runs;
}

Json segment_map_json(const Arena& arena) {
  std::vector<const Segment*> segments;
  for (SegmentId id = 0; id < arena.segment_capacity(); ++id) {
    if (arena.segment(id).kind != SegmentKind::spare) segments.push_back(&arena.segment(id));
  }
  std::ranges::sort(segments, {}, [](const Segment* segment) { return segment->range.base; });
  segments.resize(std::min(segments.size(), kMostListed));
  Json map = Json::array();
  std::size_t listed = 0;
  for (const Segment* segment : segments) {
    map.push_back({{"address", hexadecimal(segment->range.base)},
                   {"bytes", segment->range.size},
                   {"busy_bytes", segment->busy_bytes},
                   {"runs", runs_json(arena, *segment, listed)}});
  }
  return map;
}

void add_blocks(Json& entry, const Arena& arena) {
  std::vector<const Block*> live;
  Bytes free_bytes = 0;
  Bytes largest_free = 0;
  for (BlockId id = 0; id < arena.blocks().capacity(); ++id) {
    const Block& block = arena.blocks()[id];
    if (in_use(block)) live.push_back(&block);
    if (block.state != BlockState::free) continue;
    free_bytes += block.size;
    largest_free = std::max(largest_free, block.size);
  }
  entry["largest_free_bytes"] = largest_free;
  entry["fragmentation"] = share(free_bytes - largest_free, free_bytes);

  const auto listed = static_cast<std::ptrdiff_t>(std::min(live.size(), kMostListed));
  std::partial_sort(live.begin(), live.begin() + listed, live.end(), [](const Block* left, const Block* right) {
    return std::tie(right->requested, left->address) < std::tie(left->requested, right->address);
  });
  Json blocks = Json::array();
  for (const Block* block : std::span(live.begin(), live.begin() + listed)) {
    blocks.push_back({{"address", hexadecimal(block->address)}, {"bytes", block->requested}});
    if (block->site != 0) blocks.back()["stack"] = block->site;
  }
  entry["live_blocks"] = std::move(blocks);
}

}  // namespace

Report::Report(std::string_view reason, const ProcessIdentity& process, const Settings& settings, Nanoseconds now)
    : json_({{"schema", kReportSchema},
             {"version", CUPOOL_VERSION},
             {"reason", reason},
             {"process",
              {{"program", process.program},
               {"pid", process.pid},
               {"host", process.host},
               {"rank", process.rank ? Json(*process.rank) : Json()},
               {"elapsed_ns", now}}},
             {"settings", settings_json(settings)},
             {"consistency", {{"ok", true}, {"violations", Json::array()}}},
             {"pools", Json::array()}}),
      now_(now) {}

Json* Report::add_pool(const PoolIdentity& identity, const Pool& pool, Detail detail) {
  const Counters counters = pool.counters();
  if (counters.driver_allocations + counters.failed_allocations == 0) return nullptr;
  Json entry{{"kind", name_of(identity.kind)}, {"device", identity.device}};
  if (identity.kind == MemoryKind::pinned) {
    entry["host_flags"] = identity.host_flags;
    entry["numa_node"] = identity.numa_node;
  }
  if (detail == Detail::totals) {
    add_totals(entry, pool.totals(), counters, pool.budget());
    return &json_["pools"].emplace_back(std::move(entry));
  }

  const PoolState state = pool.snapshot();
  const std::vector<std::string> violations = find_violations(state);
  for (const std::string& violation : violations) {
    json_["consistency"]["ok"] = false;
    json_["consistency"]["violations"].push_back(std::string(name_of(identity.kind)) + " pool of device " +
                                                 std::to_string(identity.device) + ": " + violation);
  }
  add_totals(entry, state.arena.totals(), state.counters, pool.budget());
  entry["pending_bytes"] = state.occupancy.pending_bytes();
  entry["metadata_bytes"] = state.arena.blocks().metadata_bytes();
  entry["sizes"] = sizes_json(state.counters);
  add_history(entry, state, now_);
  add_blocks(entry, state.arena);
  // Damaged links are not safe to follow.
  entry["segment_map"] = violations.empty() ? segment_map_json(state.arena) : Json::array();
  return &json_["pools"].emplace_back(std::move(entry));
}

std::string Report::text() const { return json_.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'; }

}  // namespace cupool
