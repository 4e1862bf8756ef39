// Gives device segments back by a stream-ordered free on a private stream, which waits for no kernel and
// holds up no thread. The pool's clears use the same stream, so a segment's last clear comes before its free.
#pragma once

#include "shim/sync/private_stream.h"

namespace cupool {

// All but the const functions need the context to be current.
class QueuedFrees {
 public:
  QueuedFrees(Context& context, ClearQueue& clears) : context_(context), clears_(clears) {}

  [[nodiscard]] bool are_supported() const {
    return context_.device().has_stream_ordered_frees && !refused_.load(std::memory_order_relaxed);
  }
  bool add(Range segment);
  // Queued, and not yet back with the driver.
  [[nodiscard]] Bytes bytes() const { return bytes_.load(); }
  // Gives the bytes that have got back. Unless it is urgent, it gives up on a stream that is held up.
  Bytes finish(bool urgent);
  // The context has died. Gives the bytes that were queued.
  Bytes forget() { return bytes_.exchange(0); }

 private:
  Context& context_;
  ClearQueue& clears_;
  std::atomic<Bytes> bytes_ = 0;
  std::atomic<bool> refused_ = false;
};

}  // namespace cupool
