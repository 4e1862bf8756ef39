// The values that tune cupool, with their defaults. options.cpp gives them names.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace cupool {

using Bytes = std::uint64_t;
inline constexpr Bytes kKiB = Bytes{1} << 10;
inline constexpr Bytes kMiB = Bytes{1} << 20;
inline constexpr Bytes kGiB = Bytes{1} << 30;
inline constexpr Bytes kUnlimited = ~Bytes{0};
// The driver maps memory in pages of this size.
inline constexpr Bytes kPage = 2 * kMiB;
// An IPC handle holds a 32-bit offset, so a larger segment is never split.
inline constexpr Bytes kMaxCarvedSegment = 4 * kGiB;

constexpr Bytes round_up(Bytes value, Bytes step) { return (value + step - 1) / step * step; }
// By how much `amount` passes `bound`, or 0.
constexpr Bytes beyond(Bytes amount, Bytes bound) { return amount > bound ? amount - bound : 0; }

enum class PoolMode : std::uint8_t { on, observe, off };
enum class FreeMode : std::uint8_t { wait, fence, defer };
enum class PinnedBacking : std::uint8_t { driver, shared, huge };
enum class Fill : std::uint8_t { none, zero, poison };
enum class CheckMode : std::uint8_t { report, always };
enum class LogLevel : std::uint8_t { trace, debug, info, warn, error, critical, off };

// A number of bytes, or a share of whatever the memory's capacity turns out to be.
struct Quota {
  Bytes bytes = 0;
  std::optional<double> percent;

  [[nodiscard]] Bytes of(Bytes capacity) const {
    return percent ? static_cast<Bytes>(static_cast<double>(capacity) * *percent / 100) : bytes;
  }
};

struct BlockBatch {
  std::uint64_t count = 1;
  Bytes bytes = 0;
  bool counted = false;  // "1x6G" is one block; "6G" is room for any blocks.
};

struct ReportSignal {
  int number = 0;  // 0 is off.
  bool named_by_user = false;
};

using Interval = std::optional<std::chrono::milliseconds>;

inline constexpr const char* kDefaultReportName = "cupool-%n-%h-%p.json";
inline constexpr const char* kDefaultTraceName = "cupool-%n-%h-%p.csv";

// On an 80 GiB card that leaves 4 GiB, with which recorded programs save nearly all that any cache would.
inline constexpr double kDefaultFitsPercent = 95;
constexpr Quota slack_share(double fits_percent) { return {0, 100 - fits_percent}; }

ReportSignal default_report_signal();

struct Settings {
  PoolMode pool = PoolMode::on;
  Bytes segment_size = 32 * kMiB;
  Bytes pinned_segment_size = 8 * kMiB;
  bool carve = true;
  std::optional<Quota> limit;
  std::optional<Quota> pinned_limit;
  // Without a value, these two leave the size of the cache to the allowance.
  std::optional<Quota> cache_limit;
  std::optional<Quota> pinned_cache_limit;
  std::vector<BlockBatch> preallocate;
  std::vector<BlockBatch> pinned_preallocate;
  double fits_percent = kDefaultFitsPercent;
  bool neighbours = true;
  Interval idle_release = std::chrono::seconds(10);
  FreeMode free = FreeMode::wait;
  bool async = false;
  bool managed = true;
  PinnedBacking pinned_backing = PinnedBacking::shared;
  std::optional<unsigned> copy_threads;  // Nothing is auto, and 0 is off.
  Fill fill = Fill::zero;
  std::string report = kDefaultReportName;  // Empty is off.
  Interval report_every;
  ReportSignal signal = default_report_signal();
  bool stacks = false;
  std::string trace;  // Empty is off.
  CheckMode check = CheckMode::report;
  LogLevel log = LogLevel::warn;
  bool strict = false;
};

}  // namespace cupool
