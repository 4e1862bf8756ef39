// Keeps other threads' work off a stream while cupool queues several operations that must act as one.
//
// The holder must wait for nothing but its own operations: a thread that it holds up may be the one that a
// kernel is waiting for.
#pragma once

#include <atomic>
#include <cstdint>

#include "shim/interpose/cuda_api.h"

namespace cupool {

// Where a call queues its work.
struct Destination {
  CUstream stream = nullptr;    // Null for a call that acts on every stream.
  CUcontext context = nullptr;  // Null if it may be any.
};

// Asks the driver for the context only in a process that has several.
Destination destination_of(CUstream stream);

class StreamHold {
 public:
  StreamHold() = default;
  ~StreamHold();
  StreamHold(const StreamHold&) = delete;
  StreamHold& operator=(const StreamHold&) = delete;

  // Waits for other holds on the stream, and briefly for calls that are queueing work there. That includes
  // the streams that synchronize with it. False if such a call is still under way.
  bool take(Destination held);

  static bool any() { return count.load() != 0; }
  // Whether work for `destination` has to wait for another thread's hold.
  static bool blocks(Destination destination);
  // Waits until it does not.
  static void wait_out(Destination destination);
  // For a call that must not come between two parts of a copy that has begun, such as a free. Later holds do
  // not count, so threads whose copies overlap cannot starve it.
  static void wait_for_present_holds(Destination destination);

 private:
  struct Entry;
  static bool blocks(Destination destination, std::uint64_t latest_serial);

  static inline constinit std::atomic<unsigned> count = 0;

  Entry* entry_ = nullptr;
};

}  // namespace cupool
