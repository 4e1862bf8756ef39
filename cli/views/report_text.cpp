#include "cli/views/report_text.h"

#include <algorithm>

#include "cli/views/advice.h"
#include "cli/views/reasons.h"
#include "cli/views/table.h"
#include "config/text.h"

namespace cupool::cli {
namespace {

constexpr std::array kWayLabels{
    "device memory", "pinned memory",     "managed memory",  "stream-ordered memory", "arrays",
    "cuMemCreate",   "host registration", "pageable copies", "copies under 128 KiB",  "cupool's prefetches"};
static_assert(kWayLabels.size() == kWayNames.size());

void print_sites(std::ostream& out, const char* heading, std::vector<CallSite> sites, Bytes CallSite::*bytes,
                 std::uint64_t CallSite::*blocks) {
  constexpr std::size_t kSitesShown = 3;
  std::erase_if(sites, [&](const CallSite& site) { return site.*blocks == 0; });
  if (sites.empty()) return;
  std::ranges::stable_sort(sites, std::greater(), bytes);
  Table table("rrl");
  for (std::size_t at = 0; at < std::min(sites.size(), kSitesShown); ++at) {
    const CallSite& site = sites[at];
    table.add({"  " + human_bytes(site.*bytes), counted(site.*blocks, "block"), site.frames.at(0)});
    if (site.frames.size() > 1) table.add({"", "", "  from " + site.frames[1]});
  }
  out << '\n' << heading << ", by call site\n" << table;
  if (sites.size() > kSitesShown)
    out << "  and " << sites.size() - kSitesShown << " more; --html shows all\n";
}

void add_refusal(Table& table, const std::string& which, const Refusal& refusal, const Summary& summary) {
  const std::string when =
      summary.timed ? human_time(refusal.time_ns) : "about event " + std::to_string(refusal.time_ns);
  table.add({"  " + which, human_bytes(refusal.requested) + " refused by the " +
                               (refusal.by_limit ? "limit" : "driver") + " on " + refusal.pool + " at " +
                               when + ", with " + human_bytes(refusal.allocated) + " live in " +
                               counted(refusal.live_blocks, "block") + " and " +
                               human_bytes(refusal.stranded) + " stranded"});
}

void add_copies(Table& table, const char* label, const CopyCounts<std::uint64_t>& counts) {
  if (counts.calls == 0) return;
  std::string text = human_bytes(counts.bytes) + " in " + counted(counts.calls, "large pageable call") +
                     ", " + percent(counts.staged_bytes, counts.bytes) + " staged";
  if (counts.staged_ns != 0)
    text += " at " +
            decimal(static_cast<double>(counts.staged_bytes) / static_cast<double>(counts.staged_ns), 1) +
            " GB/s";
  table.add({label, text});
}

void print_findings(std::ostream& out, const Summary& summary) {
  const PoolFigures all = summary.total();
  Table table("ll");
  add_copies(table, "Copied to device", summary.copies.front());
  add_copies(table, "Copied to host", summary.copies.back());
  table.add({live_label(summary), all.live_block_count == 0 ? "none"
                                                            : counted(all.live_block_count, "block") + ", " +
                                                                  human_bytes(all.allocated_bytes)});
  table.add({"Misuse", all.misuses() == 0 ? "none"
                                          : counted(all.double_frees, "double free") + ", " +
                                                counted(all.interior_frees, "interior pointer") + ", " +
                                                counted(all.wrong_kind_frees, "wrong-kind free")});
  for (const PoolFigures& pool : summary.pools) {
    if (pool.limit)
      table.add({"Limit", pool.name() + " peaked at " + percent(pool.peak_reserved_bytes, *pool.limit) +
                              " of " + human_bytes(*pool.limit)});
  }
  for (const SlackFigures& slack : summary.slack) {
    if (slack.peak_bytes != 0)
      table.add({"Slack on " + slack.place, human_bytes(slack.bytes) + ", at most " +
                                                human_bytes(slack.peak_bytes) + "; the allowance is " +
                                                human_bytes(slack.allowance_bytes)});
  }
  if (!summary.refusals.empty()) {
    table.add({"Out of memory", counted(all.failed_allocations, "time")});
    add_refusal(table, "first", summary.refusals.front(), summary);
    if (summary.refusals.size() > 1) add_refusal(table, "last", summary.refusals.back(), summary);
  }
  table.add({"Consistency", summary.consistent ? "ok" : "VIOLATED"});
  for (std::size_t at = 0; at < std::min<std::size_t>(summary.violations.size(), 3); ++at)
    table.add({"", summary.violations[at]});
  out << table;
}

}  // namespace

std::string title_of(const Summary& summary) {
  if (summary.reason == "replay") return printable(summary.program + ": replay");
  return printable(summary.program + " (pid " + std::to_string(summary.pid) + " on " + summary.host +
                   (summary.rank ? ", rank " + std::to_string(*summary.rank) : "") + "): " + summary.reason +
                   " after " + human_time(summary.elapsed_ns));
}

const char* live_label(const Summary& summary) { return summary.reason == "exit" ? "Live at exit" : "Live"; }

std::vector<Strings> breakdown_of(const Summary& summary) {
  std::vector<std::pair<std::string, Activity>> ways;
  for (std::size_t way = 0; way < kWayNames.size(); ++way) {
    if (summary.activities.at(way).calls != 0)
      ways.emplace_back(kWayLabels.at(way), summary.activities.at(way));
  }
  if (ways.empty() || summary.reason == "replay") return {};
  std::ranges::stable_sort(ways, std::greater(), [](const auto& way) { return way.second.ns; });
  std::vector<Strings> rows{{"where the time went", "calls", "bytes", "time", "of the run"}};
  for (const auto& [label, activity] : ways) {
    rows.push_back({label, std::to_string(activity.calls),
                    summary.counts_every_way ? human_bytes(activity.bytes) : "-", human_time(activity.ns),
                    percent(activity.ns, summary.elapsed_ns)});
  }
  return rows;
}

void print_pools(std::ostream& out, const Summary& summary) {
  Table table("lrrrrrrrrr");
  table.add({"pool", "peak live", "peak held", "live", "held", "allocations", "hits", "driver", "waits",
             "fragmented"});
  for (const PoolFigures& pool : summary.pools) {
    table.add({pool.name(), human_bytes(pool.peak_allocated_bytes), human_bytes(pool.peak_reserved_bytes),
               human_bytes(pool.allocated_bytes), human_bytes(pool.reserved_bytes),
               std::to_string(pool.allocations), percent(pool.hits, pool.allocations),
               human_time(pool.driver_ns()), human_time(pool.free_wait_ns),
               summary.reason == "watch" || pool.allocated_bytes == 0
                   ? "-"
                   : decimal(100 * std::clamp(pool.fragmentation, 0.0, 1.0), 0) + '%'});
  }
  out << title_of(summary) << '\n';
  for (const std::vector<Strings>& rows : {breakdown_of(summary), reason_rows(summary)}) {
    Table figures("lrrrr");
    for (const Strings& row : rows) figures.add(row);
    if (!rows.empty()) out << '\n' << figures;
  }
  if (!summary.pools.empty()) out << '\n' << table;
}

void print_summary(std::ostream& out, const Summary& summary) {
  print_pools(out, summary);
  out << '\n';
  print_findings(out, summary);
  print_sites(out, live_label(summary), summary.sites, &CallSite::live_bytes, &CallSite::live_blocks);
  print_sites(out, "Live at the peak", summary.sites, &CallSite::bytes_at_peak, &CallSite::blocks_at_peak);
  out << "\nAdvice\n";
  for (const std::string& line : advice_for(summary)) out << "  - " << printable(line) << '\n';
}

void print_difference(std::ostream& out, const Summary& before, const Summary& after) {
  using Format = std::string (*)(std::uint64_t);
  const Format plain = [](std::uint64_t count) { return std::to_string(count); };
  Table table("lrrr");
  const auto row = [&](const std::string& name, std::uint64_t left, std::uint64_t right, Format format) {
    if (left != 0 || right != 0)
      table.add({name, format(left), format(right), left == right ? "same" : ratio(right, left)});
  };
  table.add({"", "A", "B", "B / A"});
  table.add(
      {"pool, free", before.pool_mode + ", " + before.free_mode, after.pool_mode + ", " + after.free_mode});
  row("run time", before.elapsed_ns, after.elapsed_ns, human_time);
  for (const KindTraits& traits : kMemoryKinds) {
    const MemoryKind kind = traits.kind;
    const PoolFigures left = before.total(kind);
    const PoolFigures right = after.total(kind);
    const std::string name = std::string(name_of(kind)) + ' ';
    row(name + "allocations", left.allocations, right.allocations, plain);
    row(name + "driver calls", left.driver_allocations + left.driver_frees,
        right.driver_allocations + right.driver_frees, plain);
    row(name + "time in driver and waits", left.driver_ns() + left.free_wait_ns,
        right.driver_ns() + right.free_wait_ns, human_time);
    row(name + "peak live", left.peak_allocated_bytes, right.peak_allocated_bytes, human_bytes);
    row(name + "peak held", left.peak_reserved_bytes, right.peak_reserved_bytes, human_bytes);
    row(name + "live at the end", left.allocated_bytes, right.allocated_bytes, human_bytes);
    row(name + "refused", left.failed_allocations, right.failed_allocations, plain);
    row(name + "invalid frees", left.misuses(), right.misuses(), plain);
  }
  for (std::size_t way = kMemoryKinds.size();
       way < kWayNames.size() && before.counts_every_way && after.counts_every_way; ++way)
    row(std::string("time in ") + kWayLabels.at(way), before.activities.at(way).ns,
        after.activities.at(way).ns, human_time);
  table.add({"consistency", before.consistent ? "ok" : "VIOLATED", after.consistent ? "ok" : "VIOLATED"});
  out << "A: " << title_of(before) << "\nB: " << title_of(after) << "\n\n" << table;
}

}  // namespace cupool::cli
