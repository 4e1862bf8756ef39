#include "shim/life/releaser.h"

#include <algorithm>
#include <utility>

#include "pool/base/wait.h"
#include "shim/base/process.h"
#include "shim/base/worker.h"
#include "shim/memory/pools.h"
#include "shim/sync/submission_gate.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

constinit std::atomic<bool> trim_requested = false;
constinit std::atomic<Bytes> released_on_request = 0;

Bytes cached_bytes() {
  Bytes bytes = 0;
  for_each_pool([&](CudaPool& pool) { bytes += pool.pool().sums().totals.releasable(); });
  return bytes;
}

std::chrono::milliseconds release_idle_memory() {
  // This takes 13 ms, for which the end of the process has to wait. A short program would gain nothing by it.
  constexpr auto kLongRun = 1s;
  static const Nanoseconds runs_long_at = deadline_in(kLongRun);
  static constinit bool made_cheap = false;
  if (!made_cheap && (made_cheap = monotonic_now() > runs_long_at)) Submission::make_cheap();
  // Keeps its idea of "lately" fresh.
  Submission::others_are_quiet();
  if (HostCaches* host = host_caches_if_any()) host->follow_available_memory();
  for_each_pool([](CudaPool& pool) { pool.refresh(); });
  if (trim_requested) {
    released_on_request += empty_all_caches(Urgency::quietly);
    trim_requested = false;
  }
  for_each_broker([](Broker& broker, auto /*device*/) { broker.tend(uptime()); });
  // Memory goes back at most a quarter of the idle time late.
  return std::clamp<std::chrono::milliseconds>(settings().idle_release.value_or(1h) / 4, 5ms, 500ms);
}

std::chrono::milliseconds take_step() {
  static constinit Nanoseconds next_round_at = 0;
  if (trim_requested || monotonic_now() >= next_round_at) next_round_at = deadline_in(release_idle_memory());
  for_each_pool([](CudaPool& pool) { pool.source().finish_deferred_frees(); });
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::nanoseconds(beyond(next_round_at, monotonic_now())));
}

constinit Worker releaser("cupool-release", &take_step);

}  // namespace

void start_releaser() {
  if (settings().pool == PoolMode::on && releaser.start()) DriverSource::set_finisher(releaser);
}

void stop_releaser() { releaser.stop(); }

TrimResult trim_on_request() {
  // Pinned memory needs a pause in the program's launches, which takes over a second to be seen as one.
  const Nanoseconds give_up = deadline_in(3s);
  released_on_request = 0;
  while (settings().pool == PoolMode::on && monotonic_now() < give_up) {
    trim_requested = true;
    releaser.wake();
    wait_until(give_up, [] { return !trim_requested; });
    if (released_on_request != 0 || cached_bytes() == 0) break;
    nap(20ms);
  }
  return {released_on_request, cached_bytes()};
}

}  // namespace cupool
