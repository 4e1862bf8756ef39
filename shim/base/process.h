// Whether cupool is at work in this process, and with which settings.
//
// Hooks can run before this library's constructors and after its destructors, so every global in shim/ is
// constant-initialised and never destroyed.
#pragma once

#include <sched.h>

#include <atomic>
#include <ctime>
#include <string>

#include "config/path_pattern.h"
#include "config/settings.h"
#include "pool/base/clock.h"

namespace cupool {

enum class Phase : std::uint8_t { unstarted, starting, active, passive };

namespace detail {
inline constinit std::atomic<Phase> phase = Phase::unstarted;
inline constinit const Settings* settings = nullptr;
inline constinit std::atomic<bool> driver_is_unhooked = false;
bool start();
}  // namespace detail

// The first call reads the settings.
inline bool active() {
  const Phase phase = detail::phase.load(std::memory_order_acquire);
  return phase == Phase::active || (phase != Phase::passive && detail::start());
}
inline bool started_and_active() { return detail::phase.load(std::memory_order_acquire) == Phase::active; }
inline void go_passive() { detail::phase = Phase::passive; }
// The driver is loaded and cupool could not hook it, or only in part. Nothing is pooled then.
inline void note_unhooked_driver() { detail::driver_is_unhooked.store(true); }
// Call at exit, since no hook may ever run.
void warn_if_driver_is_unhooked();

// Only once active().
inline const Settings& settings() { return *detail::settings; }

// How the process was scheduled when it started, before any thread could pin itself or change its priority.
struct Scheduling {
  cpu_set_t cores{};
  int policy = SCHED_OTHER;
  sched_param parameters{};
  int nice = 0;
};
const Scheduling& scheduling_at_load();

// Notes the time, the working directory and the scheduling, the first time it is called.
void note_load();
Nanoseconds uptime();
timespec load_time();
// Expands the pattern. A relative path starts from the directory that the program started in, and a
// directory gets `default_name`. A link is followed only if the pattern spells its name out.
std::string output_path(const std::string& pattern, const std::string& default_name);

inline constexpr int kExitInconsistent = 70;
inline constexpr int kExitBadSetting = 78;
// Ends the process if CUPOOL_STRICT is on.
void end_if_strict(int status);

}  // namespace cupool
