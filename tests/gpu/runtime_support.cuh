// Helpers for test programs that use the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include "tests/support/gpu.h"

inline void skip_without_gpu() {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) std::exit(kExitSkipped);
  OK(cudaFree(nullptr));
}

template <typename T = char>
T* device_array(std::size_t count) {
  T* array = nullptr;
  OK(cudaMalloc(&array, count * sizeof(T)));
  return array;
}

static __global__ void busy_for(std::uint64_t nanoseconds, int* result) {
  std::uint64_t start = 0;
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < nanoseconds);
  if (result != nullptr) *result = 42;
}
