#include "shim/interpose/unseen_captures.h"

#include <string>

#include "shim/base/log.h"
#include "shim/base/no_cancellation.h"

namespace cupool {

void note_unseen_captures(std::string_view name) noexcept {
  if (detail::captures_unseen.exchange(true)) return;
  const NoCancellation uncancelled;
  try {
    log(LogLevel::warn, "this form of " + std::string(name) +
                            " is unknown; assuming from now on that a graph capture is under way");
  } catch (const std::bad_alloc&) {
    return;  // Only the message is lost.
  }
}

}  // namespace cupool
