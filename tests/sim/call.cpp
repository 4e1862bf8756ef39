#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "tests/sim/model.h"

namespace sim {
namespace {

thread_local bool armed = false;
long armed_calls = 0;

bool forbidden_by(const Queue& queue) {
  const Capture& capture = queue.capture.value_or(Capture());
  if (this_thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
      capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED)
    return false;
  return capture.thread == std::this_thread::get_id() ||
         (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
          this_thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

}  // namespace

long setting(const char* variable, long otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::strtol(value, nullptr, 10) : otherwise;
}

World::World()
    : capacity(static_cast<std::size_t>(setting("SIM_CAPACITY_MIB", 4096)) << 20),
      devices(static_cast<std::size_t>(setting("SIM_DEVICES", 2))) {}

World& world() {
  static auto* const instance = new World;
  return *instance;
}

CUresult health_of(Context* context) {
  return context->owner()->alive ? context->owner()->fault : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

bool invalidate_captures(const std::function<bool(const Queue&)>& affects) {
  bool any = false;
  for (const auto& queue : world().capturing) {
    if (queue->capture && affects(*queue)) any = queue->capture->invalidated = true;
  }
  return any;
}

Call::Call(const char* name, unsigned needs) : refusal_(admit(name, needs)) {}

CUresult Call::admit(const char* name, unsigned needs) {
  if (this_thread.in_callback) return CUDA_ERROR_NOT_PERMITTED;
  if (world().process != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  lock_ = std::unique_lock(world().mutex);
  ++world().calls[name];
  run_ready_work();
  if (armed && ++armed_calls == setting("SIM_FAIL_AT", 0)) {
    return static_cast<CUresult>(setting("SIM_FAIL_WITH", CUDA_ERROR_UNKNOWN));
  }
  if ((needs & kNoFreeWaiting) != 0) wait_until([] { return world().frees_waiting == 0; });
  Context* current = this_thread.current();
  if ((needs & kContext) != 0 && current == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if ((needs & kHealth) != 0 && current != nullptr && health_of(current) != CUDA_SUCCESS)
    return health_of(current);
  if ((needs & kNoCapture) != 0 && invalidate_captures(forbidden_by))
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return CUDA_SUCCESS;
}

void Call::wait_until(const std::function<bool()>& done) {
  for (; !done(); run_ready_work()) {
    lock_.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(30));
    lock_.lock();
  }
}

CUresult Call::wait_for(Context* context) {
  const Points end = end_of(context->owner());
  wait_until([&] { return reached(end); });
  return health_of(context);
}

}  // namespace sim

SIM_EXPORT long sim_calls(const char* symbol) {
  const std::scoped_lock lock(sim::world().mutex);
  return sim::world().calls[symbol];
}

SIM_EXPORT std::size_t sim_used(int device) {
  const std::scoped_lock lock(sim::world().mutex);
  return device < 0 ? sim::world().pinned_used
                    : sim::world().devices.at(static_cast<std::size_t>(device)).used;
}

SIM_EXPORT bool sim_arm(bool armed) {
  sim::armed = armed;
  return sim::armed_calls >= sim::setting("SIM_FAIL_AT", 0);
}
