// A signal handler, or the exit that it calls, can call CUDA while its thread holds one of cupool's locks. A
// hook that needed that lock would wait for ever, so such a call takes another way.
#pragma once

#include "shim/interpose/driver.h"

namespace cupool {

enum class Detour : std::uint8_t {
  to_the_driver,
  none,     // The driver must not get a pooled block, so the hook has to handle it.
  skipped,  // The call succeeds without being made.
};

constexpr Detour detour_for(Symbol symbol) {
  switch (symbol) {
    case Symbol::cuMemFree_v2:
    case Symbol::cuMemFreeHost:
    case Symbol::cuMemFreeAsync:
    case Symbol::cuMemFreeAsync_ptsz:
    case Symbol::cuIpcGetMemHandle:
    case Symbol::cuMemGetHandleForAddressRange:
      return Detour::none;
    // The pools could not be told that their context has ended. It ends with the process instead.
    case Symbol::cuCtxDestroy:
    case Symbol::cuCtxDestroy_v2:
    case Symbol::cuCtxDetach:
    case Symbol::cuDevicePrimaryCtxReset:
    case Symbol::cuDevicePrimaryCtxReset_v2:
    case Symbol::cuDevicePrimaryCtxRelease:
    case Symbol::cuDevicePrimaryCtxRelease_v2:
    case Symbol::cuGreenCtxDestroy:
      return Detour::skipped;
    default:
      return Detour::to_the_driver;
  }
}

}  // namespace cupool
