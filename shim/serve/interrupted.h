// A signal handler, or a tool's callback from the driver, can call CUDA while its thread holds one of
// cupool's locks. A hook that needed that lock would wait for ever, so such a call takes another way.
//
// Most go straight to the driver. One that ends something that cupool keeps a record of is postponed until
// the interrupted call returns. To the program, that is as if the signal had come a moment later.
#pragma once

#include <functional>

#include "pool/base/address.h"
#include "shim/interpose/driver.h"

namespace cupool {

enum class Detour : std::uint8_t {
  to_the_driver,
  none,  // The driver's answer would be wrong, so the hook has to run.
  // The rest are postponed.
  free,
  free_on_stream,
  end_of_stream,
  end_of_context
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
      return Detour::free;
    case Symbol::cuMemFreeAsync:
    case Symbol::cuMemFreeAsync_ptsz:
      return Detour::free_on_stream;
    case Symbol::cuStreamDestroy:
    case Symbol::cuStreamDestroy_v2:
      return Detour::end_of_stream;
    case Symbol::cuCtxDestroy:
    case Symbol::cuCtxDestroy_v2:
    case Symbol::cuCtxDetach:
    case Symbol::cuDevicePrimaryCtxReset:
    case Symbol::cuDevicePrimaryCtxReset_v2:
    case Symbol::cuDevicePrimaryCtxRelease:
    case Symbol::cuDevicePrimaryCtxRelease_v2:
    case Symbol::cuGreenCtxDestroy:
      return Detour::end_of_context;
    default:
      return Detour::to_the_driver;
  }
}

// Each says whether it has postponed `hook`. If not, the call can go to the driver as it is. Where the
// driver's call would wait for the GPU, they wait at once, since the program may go on to read its results.
bool postpone_free(Address address, std::function<void()> hook);
bool postpone_free_on_stream(Address address, CUstream stream, std::function<void()> hook);
bool postpone_end_of_stream(CUstream stream, std::function<void()> hook);
bool postpone_end_of_context(std::function<void()> hook);

}  // namespace cupool
