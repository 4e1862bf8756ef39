#pragma once

#include "shim/memory/cuda_pool.h"

namespace cupool {

// Makes a driver call, and makes it again if it lacked memory that the cache held.
template <typename Function, typename... Args>
CUresult retry(Function call, Args... args) {
  // Other threads may fill the cache again in between.
  constexpr int kMostRetries = 3;
  CUresult result = call(args...);
  for (int retries = 0; result == CUDA_ERROR_OUT_OF_MEMORY && retries < kMostRetries; ++retries) {
    if (empty_caches(&Counters::evictions) == 0) break;
    result = call(args...);
  }
  return result;
}

}  // namespace cupool
