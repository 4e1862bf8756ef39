#include "cli/readers/summary.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "cli/readers/json_number.h"

namespace cupool::cli {
namespace {

template <typename Value>
Value field(const Json& object, const char* name, Value otherwise = {}) {
  const auto found = object.find(name);
  if (found == object.end() || found->is_null()) return otherwise;
  if constexpr (std::is_integral_v<Value>) {
    return whole_number<Value>(*found, name);
  } else {
    if (std::is_same_v<Value, std::string> ? !found->is_string() : !found->is_number())
      throw std::runtime_error(std::string("\"") + name + "\" has a value of the wrong type");
    return found->template get<Value>();
  }
}

const Json& part(const Json& object, const char* name, Json::value_t type) {
  const auto found = object.find(name);
  if (found == object.end() || found->type() != type)
    throw std::runtime_error(std::string("\"") + name + "\" is missing or of the wrong type");
  return *found;
}

PoolFigures figures_of(const Json& entry) {
  PoolFigures pool;
  const auto kind_name = part(entry, "kind", Json::value_t::string).get<std::string>();
  const std::optional<MemoryKind> kind = find_kind([&](std::string_view name) { return name == kind_name; });
  if (!kind) throw std::runtime_error("a pool is of an unknown kind");
  pool.kind = *kind;
  pool.device = field<int>(entry, "device");
  pool.host_flags = field<unsigned>(entry, "host_flags");
  pool.numa_node = field<unsigned>(entry, "numa_node");
#define CUPOOL_FIELD(name, help) pool.name = field<std::uint64_t>(entry, #name);
  CUPOOL_COUNTERS(CUPOOL_FIELD)
  CUPOOL_GAUGES(CUPOOL_FIELD)
#undef CUPOOL_FIELD
  pool.fragmentation = field<double>(entry, "fragmentation");
  if (const auto limit = field<Bytes>(entry, "limit_bytes")) pool.limit = limit;
  pool.waits_because = field<std::string>(entry, "waits_because");
  return pool;
}

Refusal refusal_of(const Json& event, const PoolFigures& pool) {
  Refusal refusal{.pool = pool.name(),
                  .time_ns = field<std::uint64_t>(event, "time_ns"),
                  .requested = field<Bytes>(event, "requested_bytes"),
                  .allocated = field<Bytes>(event, "allocated_bytes"),
                  .stranded = field<Bytes>(event, "stranded_bytes"),
                  .obtainable = field<Bytes>(event, "obtainable_bytes"),
                  .live_blocks = field<std::uint64_t>(event, "live_block_count"),
                  .by_limit = field<std::string>(event, "cause") == "limit"};
  const Bytes accounted_for = field<Bytes>(event, "reserved_bytes") + refusal.obtainable;
  if (!refusal.by_limit && !pool.limit && !traits_of(pool.kind).host_visible)
    refusal.held_elsewhere = pool.capacity_bytes - std::min(pool.capacity_bytes, accounted_for);
  return refusal;
}

// A name that the report lacks had no calls.
void read_named_activities(const Json& report, const char* key, std::span<const char* const> names,
                           std::span<Activity> activities) {
  const Json& entries = part(report, key, Json::value_t::object);
  for (std::size_t at = 0; at < names.size(); ++at) {
    if (!entries.contains(names[at])) continue;
    const Json& entry = part(entries, names[at], Json::value_t::object);
    activities[at] = {field<std::uint64_t>(entry, "calls"), field<Bytes>(entry, "bytes"),
                      field<Nanoseconds>(entry, "ns")};
  }
}

void read_activities(const Json& report, Summary& summary) {
  summary.counts_every_way = report.contains("activity");
  if (!summary.counts_every_way) {
    for (const PoolFigures& pool : summary.pools) summary.activities.at(index_of(pool.kind)).add_pool(pool);
    return;
  }
  read_named_activities(report, "activity", kWayNames, summary.activities);
  if (report.contains("left_to_driver"))
    read_named_activities(report, "left_to_driver", kReasonNames, summary.left_to_driver);
}

void read_slack(const Json& report, Summary& summary) {
  if (!report.contains("slack")) return;
  for (const Json& entry : part(report, "slack", Json::value_t::array)) {
    const long device = field<long>(entry, "device", -1);
    summary.slack.push_back({device < 0 ? "host" : "device " + std::to_string(device),
                             field<Bytes>(entry, "bytes"), field<Bytes>(entry, "peak_bytes"),
                             field<Bytes>(entry, "allowance_bytes")});
  }
}

}  // namespace

std::string PoolFigures::name() const {
  return std::string(name_of(kind)) + ' ' + std::to_string(device) +
         (host_flags != 0 ? " flags " + std::to_string(host_flags) : "") +
         (numa_node != 0 ? " node " + std::to_string(numa_node) : "");
}

PoolFigures Summary::total(std::optional<MemoryKind> kind) const {
  PoolFigures sum;
  for (const PoolFigures& pool : pools) {
    if (kind && pool.kind != kind) continue;
#define CUPOOL_FIELD(name, help) sum.name += pool.name;
    CUPOOL_COUNTERS(CUPOOL_FIELD)
    CUPOOL_GAUGES(CUPOOL_FIELD)
#undef CUPOOL_FIELD
  }
  return sum;
}

Summary summarise(const Json& report) {
  Summary summary;
  const Json& process = part(report, "process", Json::value_t::object);
  const Json& settings = part(report, "settings", Json::value_t::object);
  const Json& consistency = part(report, "consistency", Json::value_t::object);
  summary.reason = field<std::string>(report, "reason");
  summary.program = field<std::string>(process, "program");
  summary.host = field<std::string>(process, "host");
  summary.pid = field<long>(process, "pid");
  if (const long rank = field<long>(process, "rank", -1); rank >= 0) summary.rank = rank;
  summary.elapsed_ns = field<std::uint64_t>(process, "elapsed_ns");
  summary.pool_mode = field<std::string>(settings, "pool", "on");
  summary.free_mode = field<std::string>(settings, "free", "wait");
  summary.pinned_backing = field<std::string>(settings, "pinned_backing", "driver");
  summary.violations = part(consistency, "violations", Json::value_t::array).get<Strings>();
  summary.consistent =
      part(consistency, "ok", Json::value_t::boolean).get<bool>() && summary.violations.empty();
  for (const Json& entry : part(report, "pools", Json::value_t::array)) {
    summary.pools.push_back(figures_of(entry));
    for (const Json& event : entry.value("out_of_memory", Json::array()))
      summary.refusals.push_back(refusal_of(event, summary.pools.back()));
  }
  read_slack(report, summary);
  read_activities(report, summary);
  for (std::size_t way = 0; way < kCopyDirections.size() && report.contains("copies"); ++way) {
    const Json& counts =
        part(part(report, "copies", Json::value_t::object), kCopyDirections.at(way), Json::value_t::object);
#define CUPOOL_FIELD(name) summary.copies.at(way).name = field<std::uint64_t>(counts, #name);
    CUPOOL_COPY_COUNTS(CUPOOL_FIELD)
#undef CUPOOL_FIELD
  }
  std::ranges::stable_sort(summary.refusals, {}, &Refusal::time_ns);
  summary.timed = report.value("/replay/timed"_json_pointer, true);
  return summary;
}

}  // namespace cupool::cli
