// What a launch passes to its kernel.
#pragma once

#include <vector>

#include "pool/base/address.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

// The launch of a graph has no function.
struct Launch {
  CUfunction function = nullptr;
  std::uint64_t threads = 0;
  // As for cuLaunchKernel: a pointer to each parameter, or else one buffer with all of them.
  void** parameters = nullptr;
  void** extra = nullptr;
};

// Each aligned word of the parameters, since any of them may be a pointer, also inside a struct. Empty if the
// driver will not describe the parameters, as before CUDA 12.4.
std::vector<Address> words_passed_by(const Launch& launch);

}  // namespace cupool
