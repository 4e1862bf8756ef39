#include "shim/life/services.h"

#include <cxxabi.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/copy/staged_copy.h"
#include "shim/interpose/library_watch.h"
#include "shim/life/control_server.h"
#include "shim/life/neighbours.h"
#include "shim/life/releaser.h"
#include "shim/life/report_signal.h"
#include "shim/life/reports.h"
#include "shim/life/trace_recorder.h"
#include "shim/memory/pools.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

milliseconds report_step() {
  static constinit Nanoseconds last_periodic = 0;
  static const Nanoseconds first_step = uptime();
  advertise_signal(listening_signal());
  for_each_pool([](CudaPool& pool) { pool.pool().advance_time(uptime()); });
  // A burst of signals gets a report each, within reason.
  for (unsigned due = std::min(take_report_requests(), 16U); due != 0; --due) write_numbered_report("signal");
  while (const int token = take_control_token()) answer_control_request(token);

  const Interval every = settings().report_every;
  if (every && uptime() - last_periodic >= in_nanoseconds(*every)) {
    last_periodic = uptime();
    if (!write_main_report("periodic")) end_if_strict(kExitInconsistent);
  }
  // The timeline needs fine steps only while the run is young.
  const auto age = std::chrono::duration_cast<milliseconds>(std::chrono::nanoseconds(uptime() - first_step));
  return std::min(std::clamp<milliseconds>(age / 256, 2ms, 500ms), every.value_or(1h) / 4 + 1ms);
}

constinit Worker reporter("cupool-report", &report_step);

// A child made by _Fork() or clone() has run no fork handler, and has neither the threads nor the board.
constinit pid_t served_process = 0;

bool serving_this_process() {
  return detail::services_started && started_and_active() && served_process == getpid();
}

void before_driver_shuts_down(void* /*unused*/) {
  if (!serving_this_process()) return;
  HeldLocks::note_exit();
  stop_staging();
  stop_releaser();
  stop_answering_neighbours();
}

void after_all_destructors(void* /*unused*/) {
  if (!serving_this_process()) return;
  reporter.stop();
  try {
    finish_trace();
  } catch (const std::exception& error) {
    log(LogLevel::warn, error.what());
  }
  if (write_main_report("exit")) return;
  std::fflush(nullptr);
  end_if_strict(kExitInconsistent);
}

[[gnu::constructor]] void on_load() {
  note_load();
  try {
    if (std::getenv("CUPOOL_SIGNAL") != nullptr && !another_copy_comes_first()) take_named_signal_at_load();
  } catch (const std::exception&) {
    return;  // The signal is then taken at the first allocation.
  }
}

// Other libraries' destructors run after this one and may still free. A handler added now runs after them.
[[gnu::destructor]] void on_unload() {
  warn_if_driver_is_unhooked();
  before_driver_shuts_down(nullptr);
  if (abi::__cxa_atexit(&after_all_destructors, nullptr, nullptr) != 0) after_all_destructors(nullptr);
}

}  // namespace

void detail::start_services() {
  static constinit Mutex mutex;
  const std::scoped_lock lock(mutex);
  if (services_started) return;
  served_process = getpid();
  log(LogLevel::info, cupool::settings().pool == PoolMode::on ? "version " CUPOOL_VERSION " is pooling"
                                                              : "version " CUPOOL_VERSION " only observes");
  if (limiter_is_loaded())
    log(LogLevel::info, "a library may be limiting GPU memory; the allowance on the card is 0");
  start_trace();
  // Exit handlers run in reverse, so this one comes before those that the driver and the runtime have added.
  abi::__cxa_atexit(&before_driver_shuts_down, nullptr, nullptr);
  listen_for_signal(reporter);
  reporter.start();
  start_releaser();

  services_started.store(true, std::memory_order_release);
}

}  // namespace cupool
