#include "shim/base/process.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstring>
#include <memory>

#include "config/options.h"
#include "pool/base/spin_lock.h"
#include "shim/base/file_status.h"
#include "shim/base/files.h"
#include "shim/base/log.h"
#include "shim/base/no_cancellation.h"

namespace cupool {
namespace {

constinit pthread_once_t load_noted = PTHREAD_ONCE_INIT;
constinit Nanoseconds loaded_at = 0;
constinit timespec loaded_at_wall{};
constinit std::array<char, PATH_MAX> first_directory{};
constinit Scheduling first_scheduling;
constinit std::atomic<pid_t> starting_in = 0;

// compute-sanitizer checks accesses against the driver's allocations, so each block must be one.
bool under_compute_sanitizer() { return std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr; }

Phase read_settings() {
  LoadedSettings loaded = load_settings(environ);
  if (loaded.settings.pool == PoolMode::on && under_compute_sanitizer())
    loaded.settings.pool = PoolMode::observe;
  detail::settings = std::make_unique<Settings>(std::move(loaded.settings)).release();
  start_log(settings().log);
  for (const std::string& problem : loaded.problems) {
    log(settings().strict ? LogLevel::critical : LogLevel::warn, problem);
  }
  if (!loaded.problems.empty()) end_if_strict(kExitBadSetting);
  return settings().pool == PoolMode::off || detail::driver_is_unhooked ? Phase::passive : Phase::active;
}

}  // namespace

bool detail::start() {
  const NoCancellation uncancelled;
  note_load();
  pid_t starter = 0;
  if (starting_in.compare_exchange_strong(starter, getpid())) {
    Phase unstarted = Phase::unstarted;
    if (!phase.compare_exchange_strong(unstarted, Phase::starting)) return false;
    try {
      phase = read_settings();
    } catch (const std::exception&) {
      phase = Phase::passive;
      // The log has not started, and needs memory itself.
      write_all(STDERR_FILENO,
                "cupool: warning: no pooling and no report: out of host memory at the start\n");
    }
  }
  for (Backoff backoff; phase == Phase::unstarted || phase == Phase::starting; backoff.wait()) {
    // Forked while another thread was starting: that thread is not here to finish.
    if (starting_in != getpid()) go_passive();
  }
  return phase == Phase::active;
}

void warn_if_driver_is_unhooked() {
  if (!detail::driver_is_unhooked) return;
  active();
  if (detail::settings != nullptr && settings().pool != PoolMode::off)
    log(LogLevel::warn, "cannot hook the driver before other code has its functions; not pooling");
}

void note_load() {
  pthread_once(&load_noted, [] {
    loaded_at = monotonic_now();
    loaded_at_wall = wall_clock_now();
    if (getcwd(first_directory.data(), first_directory.size()) == nullptr) first_directory[0] = '\0';
    sched_getaffinity(0, sizeof(first_scheduling.cores), &first_scheduling.cores);
    first_scheduling.policy = sched_getscheduler(0);
    sched_getparam(0, &first_scheduling.parameters);
    first_scheduling.nice = getpriority(PRIO_PROCESS, 0);
  });
}

const Scheduling& scheduling_at_load() { return first_scheduling; }
Nanoseconds uptime() { return monotonic_now() - loaded_at; }
timespec load_time() { return loaded_at_wall; }

std::string output_path(const std::string& pattern, const std::string& default_name) {
  const ProcessIdentity process = identify_this_process();
  std::string path = expand_pattern(pattern, process);
  if (!path.starts_with('/') && first_directory[0] != '\0')
    path = std::string(first_directory.data()) + '/' + path;
  if (const FileStatus status = status_of(path, 0); status && S_ISDIR(status->st_mode))
    return path + '/' + expand_pattern(default_name, process);
  // In a shared folder, anyone can guess a name that cupool makes up and put a link there.
  const bool named_by_user = pattern.find('%', pattern.rfind('/') + 1) == std::string::npos;
  return named_by_user ? through_own_link(path) : path;
}

void end_if_strict(int status) {
  if (settings().strict) _exit(status);
}

}  // namespace cupool
