// The conformance program prints what it observes, one line each, with no address or time in it. Its output
// must be the same bare and preloaded, and on the GPU and the simulated driver.
#pragma once

#include <iostream>
#include <string>

#include "tests/support/gpu.h"

template <typename... Values>
void observe(const std::string& what, const Values&... values) {
  std::cout << what << ':';
  ((std::cout << ' ' << values), ...);
  std::cout << std::endl;
}

inline std::string name_of(Memory kind) {
  return std::array{"device", "pinned", "managed"}.at(static_cast<std::size_t>(kind));
}

inline bool is_allocated(CUdeviceptr address) {
  std::size_t size = 0;
  return cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, address) == CUDA_SUCCESS && size != 0;
}

// Long enough that a call which does not wait returns well before it ends.
inline constexpr std::chrono::milliseconds kLongKernel(150);

void observe_errors();
void observe_waits();
void observe_stream_frees();
void observe_queries();
void observe_block(Memory kind, std::size_t bytes);
void observe_managed_queries();
void observe_managed_hints();
void observe_managed_errors();
void observe_managed_waits();
void observe_managed_ends();
void observe_default_pool();
void observe_captures();
void observe_sharing();
void observe_contexts();
void observe_fault();
void observe_fault_in_large_free();
void observe_copies();
void observe_copy_from_bad_pointer();
void observe_copy_bounds();
void observe_small_overruns();
int import_blocks(int count, char** handles);
