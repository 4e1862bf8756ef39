#pragma once

#include "shim/memory/cuda_pool.h"

namespace cupool {

// Makes a driver call, and makes it again if it lacked memory that the cache held.
template <typename Function, typename... Args>
[[gnu::always_inline]] inline CUresult retry(Function call, Args... args) {
  // Other threads may fill the cache again in between.
  constexpr int kMostRetries = 3;
  for (int retries = 0;; ++retries) {
    const std::uint64_t releases = releases_so_far();
    const CUresult result = call(args...);
    if (result != CUDA_ERROR_OUT_OF_MEMORY || retries == kMostRetries || !make_room_since(releases))
      return result;
  }
}

}  // namespace cupool
