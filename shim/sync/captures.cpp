#include "shim/sync/captures.h"

#include <unistd.h>

#include <algorithm>
#include <vector>

#include "pool/base/held_locks.h"
#include "shim/sync/contexts.h"

namespace cupool {
namespace {

struct Capture {
  CUstream stream = nullptr;
  pid_t thread = 0;  // Tells per-thread streams apart.
  CUcontext context = nullptr;
};

constinit Mutex mutex;
constinit std::vector<Capture>* open_captures = nullptr;

pid_t owner_of(CUstream stream) { return stream == CU_STREAM_PER_THREAD ? gettid() : 0; }

auto find_capture(CUstream stream) {
  return std::ranges::find_if(*open_captures, [&](const Capture& capture) {
    return capture.stream == stream && capture.thread == owner_of(stream);
  });
}

void publish() { detail::captures = static_cast<unsigned>(open_captures->size()); }

}  // namespace

void add_capture(CUstream stream) {
  CUcontext context = owner_of_stream(stream);
  const std::scoped_lock lock(mutex);
  if (open_captures == nullptr) open_captures = new std::vector<Capture>;
  open_captures->push_back({stream, owner_of(stream), context});
  publish();
}

bool is_capturing(CUstream stream) {
  if (!capture_under_way()) return false;
  const std::scoped_lock lock(mutex);
  return find_capture(stream) != open_captures->end();
}

void remove_capture(CUstream stream) {
  if (!capture_under_way()) return;
  const std::scoped_lock lock(mutex);
  const auto found = find_capture(stream);
  if (found != open_captures->end()) open_captures->erase(found);
  publish();
}

void remove_captures_of(CUcontext context) {
  if (!capture_under_way()) return;
  const std::scoped_lock lock(mutex);
  std::erase_if(*open_captures, [&](const Capture& capture) { return capture.context == context; });
  publish();
}

}  // namespace cupool
