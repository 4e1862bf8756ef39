#include "shim/base/postponed.h"

#include <memory>
#include <utility>

#include "shim/base/log.h"

namespace cupool {

struct detail::PostponedCall {
  std::function<void()> make;
  PostponedCall* next = nullptr;
};

void postpone(std::function<void()> call) {
  auto* added = new detail::PostponedCall{std::move(call)};
  added->next = detail::latest_postponed.exchange(added);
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
