#include "pool/formats/report.h"

#include <span>

#include "config/options.h"
#include "config/text.h"

namespace cupool {
namespace {

// Bounds the report's size and the memory to build it. The totals always cover everything.
constexpr std::size_t kMostListed = 100'000;

double share(Bytes part, Bytes whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

template <typename Value>
std::optional<Value> only_if(bool present, Value value) {
  return present ? std::optional(value) : std::nullopt;
}

void add_totals(JsonWriter& json, const ArenaTotals& totals, const Counters& counters, const Budget& budget) {
  json.field("allocated_bytes", totals.allocated).field("occupied_bytes", totals.occupied);
  json.field("reserved_bytes", totals.reserved).field("cached_bytes", totals.releasable());
  json.field("stranded_bytes", totals.stranded()).field("preallocated_bytes", totals.preallocated);
  json.field("segments", totals.segments).field("live_block_count", totals.live_blocks);
#define CUPOOL_FIELD(name, help) json.field(#name, counters.name);
  CUPOOL_COUNTERS(CUPOOL_FIELD)
#undef CUPOOL_FIELD
  const bool limited = budget.limit() != kUnlimited;
  json.field("capacity_bytes", budget.capacity()).field("limit_bytes", only_if(limited, budget.limit()));
  json.field("limit_used", only_if(limited, share(budget.held(), budget.limit())));
}

void add_sizes(JsonWriter& json, const Counters& counters) {
  json.key("sizes").open_array();
  for (std::size_t power = 0; power < 64; ++power) {
    const SizeCounts& counts = counters.by_size.at(power);
    if (counts.hits + counts.misses == 0) continue;
    json.open_object().field("up_to_bytes", Bytes{1} << power);
    json.field("hits", counts.hits).field("misses", counts.misses).close_object();
  }
  json.close_array();
}

void add_history(JsonWriter& json, const PoolState& state, Nanoseconds now) {
  json.key("out_of_memory").open_array();
  for (const OutOfMemoryEvent& event : state.statistics.out_of_memory) {
    json.open_object().field("time_ns", event.time).field("cause", event.over_limit ? "limit" : "driver");
    json.field("requested_bytes", event.requested).field("allocated_bytes", event.allocated);
    json.field("reserved_bytes", event.reserved).field("stranded_bytes", event.stranded);
    json.field("obtainable_bytes", event.obtainable)
        .field("live_block_count", event.live_blocks)
        .close_object();
  }
  json.close_array().key("timeline").open_array();
  for (const Timeline::Sample& sample : state.statistics.timeline.samples_until(now))
    json.row(sample.time, sample.allocated, sample.reserved);
  json.close_array();
}

void add_sites(JsonWriter& json, const SiteTotals& sites, std::set<SiteId>& listed) {
  json.key("call_sites").open_array();
  for (SiteId site = 1; site < sites.size(); ++site) {
    const SiteTotals::Usage live = sites.live(site);
    const SiteTotals::Usage at_peak = sites.at_peak(site);
    if (live.blocks + at_peak.blocks == 0) continue;
    listed.insert(site);
    json.open_object().field("stack", site).field("live_bytes", live.bytes).field("live_blocks", live.blocks);
    json.field("bytes_at_peak", at_peak.bytes).field("blocks_at_peak", at_peak.blocks).close_object();
  }
  json.close_array();
}

std::string_view state_name(BlockState state) {
  if (state == BlockState::live) return "live";
  if (state == BlockState::pending) return "pending";
  return state == BlockState::retired ? "retired" : "free";
}

void add_segments(JsonWriter& json, std::string_view name, const std::vector<MappedSegment>& segments) {
  json.key(name).open_array();
  for (const MappedSegment& segment : segments) {
    json.open_object().field("address", hexadecimal(segment.range.base)).field("bytes", segment.range.size);
    json.field("busy_bytes", segment.busy_bytes).key("runs").open_array();
    for (const auto& [range, state] : segment.runs)
      json.row(range.base - segment.range.base, range.size, state_name(state));
    json.close_array().close_object();
  }
  json.close_array();
}

void add_activity(JsonWriter& json, std::string_view name, const Activity& activity) {
  json.key(name).open_object().field("calls", activity.calls).field("bytes", activity.bytes);
  json.field("ns", activity.ns).close_object();
}

void add_activities(JsonWriter& json, const Activities& ways, const ActivitiesByReason& reasons) {
  json.key("activity").open_object();
  for (std::size_t way = 0; way < ways.size(); ++way) add_activity(json, kWayNames.at(way), ways.at(way));
  json.close_object().key("left_to_driver").open_object();
  for (std::size_t at = 0; at < reasons.size(); ++at) {
    if (reasons.at(at).calls != 0) add_activity(json, kReasonNames.at(at), reasons.at(at));
  }
  json.close_object();
}

void add_blocks(JsonWriter& json, const Arena& arena) {
  std::vector<const Block*> live;
  Bytes free_bytes = 0;
  Bytes largest_free = 0;
  for (BlockId id = 0; id < arena.blocks().capacity(); ++id) {
    const Block& block = arena.blocks()[id];
    if (in_use(block.state)) live.push_back(&block);
    if (!vacant(block.state)) continue;
    free_bytes += block.size;
    largest_free = std::max(largest_free, block.size);
  }
  json.field("largest_free_bytes", largest_free)
      .field("fragmentation", share(free_bytes - largest_free, free_bytes));

  const auto listed = static_cast<std::ptrdiff_t>(std::min(live.size(), kMostListed));
  std::partial_sort(
      live.begin(), live.begin() + listed, live.end(), [](const Block* left, const Block* right) {
        return std::tie(right->requested, left->address) < std::tie(left->requested, right->address);
      });
  json.key("live_blocks").open_array();
  for (const Block* block : std::span(live.begin(), live.begin() + listed)) {
    json.open_object().field("address", hexadecimal(block->address)).field("bytes", block->requested);
    if (block->site != 0) json.field("stack", block->site);
    json.close_object();
  }
  json.close_array();
}

}  // namespace

Report::Report(std::string_view reason, const ProcessIdentity& process, const Settings& settings,
               Nanoseconds now, int signal)
    : now_(now) {
  json_.open_object().field("schema", kReportSchema).field("version", CUPOOL_VERSION).field("reason", reason);
  json_.key("process").open_object().field("program", process.program).field("pid", process.pid);
  json_.field("host", process.host).field("rank", process.rank).field("elapsed_ns", now);
  json_.field("signal", only_if(signal != 0, signal)).close_object();
  json_.key("settings").raw(settings_json(settings)).key("pools").open_array();
}

void Report::add_pool(const PoolIdentity& identity, const Pool& pool, Detail detail,
                      const char* waits_because) {
  const auto [totals, counters] = pool.sums();
  if (counters.driver_allocations + counters.failed_allocations == 0) return;
  Activity& activity = activities_.at(index_of(identity.kind));
  json_.open_object().field("kind", name_of(identity.kind)).field("device", identity.device);
  if (traits_of(identity.kind).host_visible) json_.field("host_flags", identity.host_flags);
  if (traits_of(identity.kind).on_host) json_.field("numa_node", identity.numa_node);
  json_.field("waits_because", only_if(waits_because != nullptr, waits_because));
  if (detail == Detail::totals) {
    add_totals(json_, totals, counters, pool.budget());
    activity.add_pool(counters);
  } else {
    PoolState state = pool.snapshot();
    Counters& exact = state.statistics.counters;
    if (detail == Detail::replayed) exact.driver_allocation_ns = exact.driver_free_ns = 0;
    add_totals(json_, state.arena.totals(), exact, pool.budget());
    activity.add_pool(exact);
    add_details(identity, state);
  }
  json_.close_object();
}

void Report::add_details(const PoolIdentity& identity, const PoolState& state) {
  const std::vector<std::string> violations = find_violations(state);
  const std::string pool =
      std::string(name_of(identity.kind)) + " pool of device " + std::to_string(identity.device) + ": ";
  for (const std::string& violation : violations) violations_.push_back(pool + violation);
  json_.field("pending_bytes", state.occupancy.pending_bytes());
  json_.field("metadata_bytes", state.arena.blocks().metadata_bytes());
  add_sizes(json_, state.statistics.counters);
  add_history(json_, state, now_);
  add_sites(json_, state.statistics.sites, sites_);
  add_blocks(json_, state.arena);
  // Damaged links are not safe to follow.
  add_segments(json_, "segment_map",
               violations.empty() ? map_segments(state.arena, kMostListed) : std::vector<MappedSegment>());
  const PeakMap& peak = state.statistics.peak_map;
  if (peak.occupied() > state.arena.totals().occupied)
    add_segments(json_, "peak_segment_map", peak.segments());
}

std::optional<std::string> find_slack_violation(std::optional<int> device, const Broker& broker) {
  if (broker.keeps_its_bound()) return std::nullopt;
  return (device ? "device " + std::to_string(*device) : "host") + ": slack could reach " +
         human_bytes(broker.allowance().charged()) + ", and the allowance is " +
         human_bytes(broker.allowance().whole());
}

void Report::add_slack(std::optional<int> device, const Broker& broker, bool checks) {
  const Allowance& allowance = broker.allowance();
  slack_.open_object().field("device", device).field("bytes", allowance.slack());
  slack_.field("peak_bytes", allowance.peak_slack())
      .field("allowance_bytes", allowance.within_reach())
      .close_object();
  if (const auto violation = checks ? find_slack_violation(device, broker) : std::nullopt)
    violations_.push_back(*violation);
}

JsonWriter& Report::end_pools(const CallCounts& calls) {
  for (std::size_t way = 0; way < activities_.size(); ++way) {
    const bool is_pooled = way < kMemoryKinds.size();
    if (!is_pooled) activities_.at(way) = calls.ways.at(way);
    activities_.at(way).ns = calls.ways.at(way).ns;
  }
  json_.close_array().key("slack").raw('[' + slack_.text() + ']');
  add_activities(json_, activities_, calls.reasons);
  json_.key("consistency").open_object().field("ok", violations_.empty()).key("violations").open_array();
  for (const std::string& violation : violations_) json_.value(violation);
  return json_.close_array().close_object();
}

}  // namespace cupool
