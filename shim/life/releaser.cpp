#include "shim/life/releaser.h"

#include <algorithm>
#include <utility>

#include "shim/base/process.h"
#include "shim/base/worker.h"
#include "shim/memory/make_room.h"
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
  const bool everything = trim_requested;
  for_each_pool([&](CudaPool& pool) {
    pool.pool().advance_time(uptime());
    const Pool::Pending pending = pool.pool().pending();
    if (const Context::Use use(pool.context(), false); use && pending.bytes != 0) {
      // A program that has gone quiet closes no batch of its own.
      if (pending.on_context_lane) pool.pending().close_batch();
      pool.pending().poll();
    }
    pool.source().look_around();
    // Blocks that were set aside go back even if the program allocates no more.
    pool.direct_clearer().poll();
    if (!everything) pool.allocator().trim(Urgency::quietly);
  });
  for_each_group([](PoolGroup& group) { group.other_caches.default_pool.tend(uptime()); });
  if (everything) {
    released_on_request += empty_all_caches(Urgency::quietly, nullptr);
    trim_requested = false;
  }
  // Memory goes back at most a quarter of the idle time late.
  return std::clamp<std::chrono::milliseconds>(settings().idle_release.value_or(1h) / 4, 5ms, 500ms);
}

constinit Worker releaser("cupool-release", &release_idle_memory);

}  // namespace

void start_releaser() {
  if (settings().pool == PoolMode::on) releaser.start();
}

void stop_releaser() { releaser.stop(); }

TrimResult trim_on_request() {
  // Pinned memory needs a pause in the program's launches, which takes over a second to be seen as one.
  const Nanoseconds give_up = deadline_in(3s);
  released_on_request = 0;
  while (settings().pool == PoolMode::on && monotonic_now() < give_up) {
    trim_requested = true;
    releaser.wake();
    while (trim_requested && monotonic_now() < give_up) nap(1ms);
    if (released_on_request != 0 || cached_bytes() == 0) break;
    nap(20ms);
  }
  return {released_on_request, cached_bytes()};
}

}  // namespace cupool
