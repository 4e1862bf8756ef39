// What cupool has seen of each device's primary context.
#pragma once

#include <array>
#include <atomic>

#include "pool/base/held_locks.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

struct Primary {
  Mutex releases;  // Keeps a release that is not the last from reaching the driver after the last.
  std::atomic<int> retains = 0;  // Not yet released.
  std::atomic<CUcontext> handle = nullptr;
  std::atomic<int> postponed_ends = 0;  // See interrupted.h.
};

// Null for a number that is no device's.
inline Primary* primary_of(CUdevice device) {
  // The driver allows far fewer devices.
  static constinit std::array<Primary, 256> primaries{};
  const auto at = static_cast<std::size_t>(device);
  return at < primaries.size() ? &primaries.at(at) : nullptr;
}

}  // namespace cupool
