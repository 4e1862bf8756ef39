#include "cli/views/reasons.h"

#include <algorithm>

#include "cli/views/table.h"
#include "config/text.h"

namespace cupool::cli {

std::vector<LeftToDriver> reasons_of(const Summary& summary) {
#define CUPOOL_ENTRY(name, what, cure) \
  LeftToDriver{what, cure, summary.left_to_driver.at(static_cast<std::size_t>(Reason::name))},
  std::vector<LeftToDriver> reasons{CUPOOL_REASONS(CUPOOL_ENTRY)};
#undef CUPOOL_ENTRY
  std::erase_if(reasons, [](const LeftToDriver& reason) { return reason.activity.calls == 0; });
  std::ranges::stable_sort(reasons, std::greater(), [](const auto& reason) { return reason.activity.ns; });
  return reasons;
}

std::vector<Strings> reason_rows(const Summary& summary) {
  // The whole summary has to fit on one screen.
  constexpr std::size_t kMostShown = 5;
  std::vector<LeftToDriver> reasons = reasons_of(summary);
  if (reasons.empty()) return {};
  if (reasons.size() > kMostShown) {
    Activity others;
    for (std::size_t at = kMostShown - 1; at < reasons.size(); ++at) others += reasons[at].activity;
    reasons.resize(kMostShown);
    reasons.back() = {"other reasons, which the JSON file lists", "", others};
  }
  std::vector<Strings> rows{{"left to the driver", "calls", "bytes", "time", "of the run"}};
  for (const auto& [what, cure, activity] : reasons) {
    rows.push_back({std::string(what), std::to_string(activity.calls), human_bytes(activity.bytes),
                    human_time(activity.ns), percent(activity.ns, summary.elapsed_ns)});
  }
  return rows;
}

}  // namespace cupool::cli
