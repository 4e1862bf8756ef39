// A signal handler, or the exit that it calls, can call CUDA while its thread holds one of cupool's locks. A
// hook that needed that lock would wait for ever, so such a call takes another way.
#pragma once

#include "shim/interpose/driver.h"

namespace cupool {

enum class Detour : std::uint8_t {
  to_the_driver,
  none,       // The driver's answer would be wrong, so the hook has to run.
  free,       // The hook runs, and leaves a block of cupool's live.
  skipped,    // cupool could not be told that the thing has ended. It ends with the process instead.
  only_waits  // The same, for a call that waits for the GPU.
};

constexpr Detour detour_for(Symbol symbol) {
  switch (symbol) {
    case Symbol::cuGetProcAddress:
    case Symbol::cuGetProcAddress_v2:
    case Symbol::cuIpcGetMemHandle:
    case Symbol::cuMemGetHandleForAddressRange:
      return Detour::none;
    case Symbol::cuMemFree_v2:
    case Symbol::cuMemFreeHost:
    case Symbol::cuMemFreeAsync:
    case Symbol::cuMemFreeAsync_ptsz:
      return Detour::free;
    case Symbol::cuStreamDestroy:
    case Symbol::cuStreamDestroy_v2:
      return Detour::skipped;
    case Symbol::cuCtxDestroy:
    case Symbol::cuCtxDestroy_v2:
    case Symbol::cuCtxDetach:
    case Symbol::cuDevicePrimaryCtxReset:
    case Symbol::cuDevicePrimaryCtxReset_v2:
    case Symbol::cuDevicePrimaryCtxRelease:
    case Symbol::cuDevicePrimaryCtxRelease_v2:
    case Symbol::cuGreenCtxDestroy:
      return Detour::only_waits;
    default:
      return Detour::to_the_driver;
  }
}

// A lower layer may carry out a call that is being forwarded to it through another call of the same kind.
inline bool is_forwarding(Detour kind) { return detour_for(detail::forwarding) == kind; }

// Stands in for a call that waits for the GPU. The program may read its results afterwards.
inline CUresult only_wait() {
  driver::cuCtxSynchronize();
  return CUDA_SUCCESS;
}

}  // namespace cupool
