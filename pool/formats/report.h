// The JSON report. docs/report.schema.json describes it.
#pragma once

#include <set>

#include "config/path_pattern.h"
#include "pool/cache/pool.h"
#include "pool/formats/activity.h"
#include "pool/formats/identity.h"
#include "pool/formats/json_writer.h"
#include "pool/reclaim/broker.h"

namespace cupool {

inline constexpr int kReportSchema = 2;

enum class Detail : std::uint8_t {
  totals,  // Cheap at any size: no check, no lists.
  full,
  replayed,  // Full, without the times of a driver that was never called.
};

// A line for the list of violations, or nothing. `device` is nothing for the host.
std::optional<std::string> find_slack_violation(std::optional<int> device, const Broker& broker);

class Report {
 public:
  // `now` is on the clock that the pools were given through advance_time(). `signal` is 0 if there is none.
  Report(std::string_view reason, const ProcessIdentity& process, const Settings& settings, Nanoseconds now,
         int signal = 0);

  // A pool that was never used is left out.
  void add_pool(const PoolIdentity& identity, const Pool& pool, Detail detail,
                const char* waits_because = nullptr);
  // `device` is nothing for the host. With `checks`, a bound that is broken is a violation.
  void add_slack(std::optional<int> device, const Broker& broker, bool checks);
  // Call once, after the last pool and the slack. More top-level fields may be added to what it gives.
  JsonWriter& end_pools(const CallCounts& calls = {});

  [[nodiscard]] std::string text() const { return json_.text() + "}\n"; }
  [[nodiscard]] bool has_activity() const {
    return std::ranges::any_of(activities_, [](const Activity& way) { return way.calls != 0; });
  }
  [[nodiscard]] const std::vector<std::string>& violations() const { return violations_; }
  // The call stacks that the pools refer to.
  [[nodiscard]] const std::set<SiteId>& sites() const { return sites_; }

 private:
  void add_details(const PoolIdentity& identity, const PoolState& state);

  JsonWriter json_;
  JsonWriter slack_;
  Nanoseconds now_;
  Activities activities_;
  std::vector<std::string> violations_;
  std::set<SiteId> sites_;
};

}  // namespace cupool
