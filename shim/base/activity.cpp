#include "shim/base/activity.h"

#include <algorithm>
#include <atomic>
#include <ctime>

namespace cupool {
namespace {

// Reading the exact clock twice costs a tenth of the quickest calls. So once a thread has made a long row of
// quick ones, it reads the coarse clock, which moves only every few milliseconds. Most calls then count as no
// time, and the few that a tick falls in make up for them. No slow call is missed.
constexpr Nanoseconds kQuick = 5'000;
constexpr unsigned kLongRow = 64;

struct Sums {
  std::atomic<std::uint64_t> calls = 0;
  std::atomic<Bytes> bytes = 0;
  std::atomic<Nanoseconds> ns = 0;

  void add(const Activity& activity) {
    if (activity.calls != 0) calls += activity.calls;
    if (activity.bytes != 0) bytes += activity.bytes;
    if (activity.ns != 0) ns += activity.ns;
  }
  [[nodiscard]] Activity load() const { return {calls, bytes, ns}; }
};

// Threads count in different stripes, so that they do not fight over a cache line.
struct alignas(64) Stripe {
  std::array<Sums, kWayNames.size()> ways;
  std::array<Sums, kReasonNames.size()> reasons;
};

constinit std::array<Stripe, 16> stripes{};
constinit std::atomic<unsigned> threads_so_far = 0;
constinit thread_local Stripe* own_stripe = nullptr;
constinit thread_local std::array<unsigned, kWayNames.size()> quick_in_a_row{};

Stripe& stripe() {
  if (own_stripe == nullptr) own_stripe = &stripes[threads_so_far++ % stripes.size()];
  return *own_stripe;
}

Nanoseconds now(bool exact) {
  timespec time{};
  clock_gettime(exact ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE, &time);
  return in_nanoseconds(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
}

}  // namespace

Timing::Timing(Way way)
    : way_(way),
      is_exact_(quick_in_a_row[static_cast<std::size_t>(way)] < kLongRow),
      start_(now(is_exact_)) {}

Activity Timing::end(std::uint64_t calls, Bytes bytes) const {
  const auto way = static_cast<std::size_t>(way_);
  const Activity activity{calls, bytes, now(is_exact_) - start_};
  quick_in_a_row[way] = activity.ns < kQuick ? std::min(quick_in_a_row[way] + 1, kLongRow) : 0;
  stripe().ways[way].add(activity);
  return activity;
}

void count(Reason reason, const Activity& activity) {
  if (reason != Reason::none) stripe().reasons[static_cast<std::size_t>(reason)].add(activity);
}

CallCounts counted_calls() {
  CallCounts all;
  for (const Stripe& each : stripes) {
    for (std::size_t way = 0; way < all.ways.size(); ++way) all.ways[way] += each.ways[way].load();
    for (std::size_t at = 0; at < all.reasons.size(); ++at) all.reasons[at] += each.reasons[at].load();
  }
  return all;
}

}  // namespace cupool
