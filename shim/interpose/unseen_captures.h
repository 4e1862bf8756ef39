// A newer driver may have a way to begin a graph capture that cupool does not hook. Once the program uses
// such a function, any moment may be inside a capture, which a barrier on the context would invalidate.
#pragma once

#include <atomic>
#include <string_view>

#include "shim/interpose/names.h"

namespace cupool {

namespace detail {
inline constinit std::atomic<bool> captures_unseen = false;
}

// Never turns false again.
inline bool captures_may_be_unseen() { return detail::captures_unseen.load(); }
inline void expect_unseen_captures() { detail::captures_unseen = true; }

// Goes by the name, as in cuStreamBeginCaptureToGraph and cuStreamBeginRecaptureToGraph.
[[gnu::always_inline]] inline bool begins_capture(const char* name) {
  return contains(name, "Begin") && (contains(name, "Capture") || contains(name, "capture"));
}
// The program calls `name`, or is being given it. It begins a capture and is not hooked.
void note_unseen_captures(std::string_view name) noexcept;

}  // namespace cupool
