// The JSON report. docs/report.schema.json describes it.
#pragma once

#include <nlohmann/json.hpp>

#include "config/options.h"
#include "config/path_pattern.h"
#include "pool/identity.h"
#include "pool/pool.h"

namespace cupool {

inline constexpr int kReportSchema = 1;

enum class Detail : std::uint8_t {
  totals,  // Cheap at any size: no check, no lists.
  full,
};

class Report {
 public:
  // `now` is on the clock that the pools were given through advance_time().
  Report(std::string_view reason, const ProcessIdentity& process, const Settings& settings, Nanoseconds now);

  // Gives the pool's entry, or null if the pool was never used.
  Json* add_pool(const PoolIdentity& identity, const Pool& pool, Detail detail);
  Json& json() { return json_; }
  [[nodiscard]] bool consistent() const { return json_["consistency"]["ok"]; }
  // Bytes that are not UTF-8, as in a program's name, become U+FFFD.
  [[nodiscard]] std::string text() const;

 private:
  Json json_;
  Nanoseconds now_;
};

}  // namespace cupool
