// Writes over the bytes of one pool's memory, in the way that suits its kind.
#pragma once

#include "config/memory_kinds.h"
#include "shim/sync/private_stream.h"

namespace cupool {

enum class Cleared : std::uint8_t {
  at_once,
  queued,     // On the queue's stream.
  not_at_all  // Its segment cannot be used again.
};

class Eraser {
 public:
  Eraser(Context& context, MemoryKind kind, ClearQueue& queue)
      : context_(context), kind_(kind), queue_(queue), fill_stream_(context) {}

  // Makes a range that no one uses as good as new. The context must be current.
  Cleared clear(Range range);
  // For a block that is being handed out. `stream` is null if it must be ready when the call returns.
  CUresult fill(Range block, unsigned char value, CUstream stream);
  // About what it costs to get a block of this size from the driver instead.
  [[nodiscard]] std::chrono::nanoseconds cost_of_a_miss(Bytes bytes) const;
  [[nodiscard]] ClearQueue& queue() const { return queue_; }
  // The context has died.
  void forget();

 private:
  Cleared queue_clear(Range range);
  Cleared clear_pinned(Range range);
  Cleared clear_managed(Range range);

  Context& context_;
  const MemoryKind kind_;
  ClearQueue& queue_;
  PrivateStream fill_stream_;  // A fill must not queue behind clears and releases.
};

}  // namespace cupool
