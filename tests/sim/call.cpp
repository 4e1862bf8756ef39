#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "tests/sim/model.h"

namespace sim {
namespace {

thread_local bool armed = false;
long armed_calls = 0;

bool forbidden_by(const Queue& queue) {
  const Capture& capture = *queue.capture;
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
      devices(static_cast<std::size_t>(setting("SIM_DEVICES", 2))) {
  const char* card = std::getenv("SIM_CARD");
  if (card == nullptr) return;
  const int file = open(card, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (ftruncate(file, sizeof(std::size_t)) != 0) std::abort();
  devices.at(0).shared_use = static_cast<std::size_t*>(
      mmap(nullptr, sizeof(std::size_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
}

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

thread_local std::string_view symbol_that_raises;
thread_local int signal_to_raise = 0;

Call::Call(const char* name, unsigned needs) : refusal_(admit(name, needs)) {}

void raise_if_asked(const char* name) {
  if (signal_to_raise != 0 && symbol_that_raises == name) std::raise(std::exchange(signal_to_raise, 0));
}

CUresult Call::admit(const char* name, unsigned needs) {
  raise_if_asked(name);
  if (this_thread.in_callback) return CUDA_ERROR_NOT_PERMITTED;
  if (world().process != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  lock_ = std::unique_lock(world().mutex);
  ++world().calls[name];
  ++world().calls_by_thread[{std::this_thread::get_id(), name}];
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

SIM_EXPORT long sim_own_calls(const char* symbol) {
  const std::scoped_lock lock(sim::world().mutex);
  return sim::world().calls_by_thread[{std::this_thread::get_id(), symbol}];
}

SIM_EXPORT std::size_t sim_used(int device) {
  const std::scoped_lock lock(sim::world().mutex);
  if (device >= 0) return sim::world().devices.at(static_cast<std::size_t>(device)).used();
  std::size_t pinned = sim::world().pinned_used;
  for (const auto& [base, allocation] : sim::world().allocations)
    pinned += allocation.kind == sim::Kind::registered ? allocation.size : 0;
  return pinned;
}

SIM_EXPORT bool sim_arm(bool armed) {
  sim::armed = armed;
  return sim::armed_calls >= sim::setting("SIM_FAIL_AT", 0);
}

SIM_EXPORT void sim_raise_in(const char* symbol, int signal) {
  sim::symbol_that_raises = symbol;
  sim::signal_to_raise = signal;
}
