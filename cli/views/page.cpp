#include "cli/views/page.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/views/advice.h"
#include "cli/views/reasons.h"
#include "cli/views/report_text.h"
#include "config/text.h"
#include "page_template.h"

namespace cupool::cli {

void Page::add(const Json& report, const Summary& summary) {
  Json sites = Json::array();
  for (const CallSite& site : summary.sites) {
    sites.push_back({{"frames", site.frames},
                     {"live_bytes", site.live_bytes},
                     {"live_blocks", site.live_blocks},
                     {"bytes_at_peak", site.bytes_at_peak},
                     {"blocks_at_peak", site.blocks_at_peak}});
  }
  Json pools = Json::array();
  for (const Json& pool : report.at("pools")) {
    pools.push_back(pool);
    pools.back()["name"] = summary.pools.at(pools.size() - 1).name();
  }
  const Json entry{{"title", title_of(summary)},         {"live_label", live_label(summary)},
                   {"breakdown", breakdown_of(summary)}, {"reasons", reason_rows(summary)},
                   {"advice", advice_for(summary)},      {"consistent", summary.consistent},
                   {"violations", summary.violations},   {"sites", std::move(sites)},
                   {"pools", std::move(pools)},          {"timed", summary.timed}};
  if (!reports_.empty()) reports_ += ',';
  // With no "<" left, no string can end the element that holds the data.
  for (const char letter : entry.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    reports_ += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
}

void Page::write(const std::string& path) const {
  constexpr std::string_view kSlot = "REPORTS";
  const std::size_t slot = kPageTemplate.find(kSlot);
  std::ofstream file(path, std::ios::binary);
  file << kPageTemplate.substr(0, slot) << reports_ << kPageTemplate.substr(slot + kSlot.size());
  if (!file.flush()) throw Failure("cannot write " + printable(path) + ": " + errno_text(errno));
}

}  // namespace cupool::cli
