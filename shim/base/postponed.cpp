#include "shim/base/postponed.h"

#include <memory>
#include <utility>

#include "pool/base/wait.h"
#include "shim/base/log.h"
#include "shim/base/worker.h"

namespace cupool {

struct detail::PostponedCall {
  std::function<void()> make;
  PostponedCall* next = nullptr;
};

namespace {

struct Handover {
  detail::PostponedCall* calls = nullptr;
  std::atomic<bool> under_way = false;

  void make_calls() {
    detail::latest_postponed = calls;
    make_postponed_calls();
    under_way = false;
  }
};
constinit thread_local Handover handover;

}  // namespace

void postpone(std::function<void()> call) {
  auto* added = new detail::PostponedCall{std::move(call)};
  added->next = detail::latest_postponed.exchange(added);
}

bool hurry_postponed_calls() {
  // The driver ends an idle context within this time.
  constexpr std::chrono::seconds kPatience(2);
  if (handover.under_way.exchange(true)) return false;
  handover.calls = detail::latest_postponed.exchange(nullptr);
  const std::optional<pthread_t> thread = start_quiet_thread<&Handover::make_calls>(handover);
  if (!thread) {
    detail::latest_postponed = handover.calls;
    handover.under_way = false;
    return false;
  }
  pthread_detach(*thread);
  const auto is_done = [] { return !handover.under_way; };
  if (wait_until(deadline_in(kPatience), is_done)) return true;
  postpone([is_done] { wait_until(kNoDeadline, is_done); });
  return false;
}

void detail::make_postponed_calls() {
  // Each call may itself be interrupted inside a lock, and then adds more.
  while (PostponedCall* latest = latest_postponed.exchange(nullptr)) {
    PostponedCall* earliest = nullptr;
    while (latest != nullptr) earliest = std::exchange(latest, std::exchange(latest->next, earliest));
    while (earliest != nullptr) {
      const std::unique_ptr<PostponedCall> call(std::exchange(earliest, earliest->next));
      try {
        call->make();
      } catch (const std::exception&) {
        log(LogLevel::warn, "no host memory to finish a call that a signal handler has made");
      }
    }
  }
}

}  // namespace cupool
