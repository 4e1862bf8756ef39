// A signal handler, or a tool's callback from the driver, can call CUDA while its thread holds one of
// cupool's locks. A hook that needed that lock would wait for ever, so such a call takes another way.
//
// Most go straight to the driver. One that ends something that cupool keeps a record of is postponed until
// the interrupted call returns. Only a large device block goes back at once, since the handler may need its
// memory.
#pragma once

#include <functional>
#include <tuple>

#include "shim/base/pages.h"
#include "shim/interpose/driver.h"

namespace cupool {

enum class Detour : std::uint8_t {
  to_the_driver,
  none,  // The hook has to run, because the driver's answer would be wrong or cupool has to count the call.
  export_of_block,  // The same, but the hook needs a pool's lock.
  retain_of_primary,
  after_emptying_pools,  // The default pools may hold old bytes, and clearing them would take a lock.
  // The rest are postponed.
  free,
  end_of_stream,
  end_of_context,
  reset_of_primary,
  release_of_primary
};

constexpr Detour detour_for(Symbol symbol) {
  switch (symbol) {
    case Symbol::cuGetProcAddress:
    case Symbol::cuGetProcAddress_v2:
    case Symbol::cuCtxCreate_v2:
    case Symbol::cuCtxCreate_v3:
    case Symbol::cuCtxCreate_v4:
    case Symbol::cuGreenCtxCreate:
      return Detour::none;
    case Symbol::cuDevicePrimaryCtxRetain:
      return Detour::retain_of_primary;
    case Symbol::cuIpcGetMemHandle:
    case Symbol::cuMemGetHandleForAddressRange:
      return Detour::export_of_block;
    case Symbol::cuMemAllocAsync:
    case Symbol::cuMemAllocAsync_ptsz:
    case Symbol::cuMemAllocFromPoolAsync:
    case Symbol::cuMemAllocFromPoolAsync_ptsz:
      return Detour::after_emptying_pools;
    case Symbol::cuMemFree_v2:
    case Symbol::cuMemFreeHost:
    case Symbol::cuMemFreeAsync:
    case Symbol::cuMemFreeAsync_ptsz:
      return Detour::free;
    case Symbol::cuStreamDestroy:
    case Symbol::cuStreamDestroy_v2:
      return Detour::end_of_stream;
    case Symbol::cuCtxDestroy:
    case Symbol::cuCtxDestroy_v2:
    case Symbol::cuCtxDetach:
    case Symbol::cuGreenCtxDestroy:
      return Detour::end_of_context;
    case Symbol::cuDevicePrimaryCtxReset:
    case Symbol::cuDevicePrimaryCtxReset_v2:
      return Detour::reset_of_primary;
    case Symbol::cuDevicePrimaryCtxRelease:
    case Symbol::cuDevicePrimaryCtxRelease_v2:
      return Detour::release_of_primary;
    default:
      return Detour::to_the_driver;
  }
}

// Where the driver's call would wait for the GPU, these wait at once, since the program may go on to read its
// results. The first returns false for an address that cupool has no record of.
bool free_inside_a_lock(Symbol symbol, Address address);
void postpone_end(CUstream stream, std::function<void()> hook);
void postpone_end(CUcontext context, std::function<void()> hook);
void postpone_end(CUgreenCtx green, std::function<void()> hook);
void postpone_end_of_primary(CUdevice device, bool is_reset, std::function<void()> hook);
// Call before a primary context is used. If its end is postponed, that would destroy what the handler makes
// now, so it is made first. False if it cannot be.
bool finish_end_of_primary(CUdevice device);
bool finish_end_of_current_context();

void empty_default_pools_without_locks();
bool every_pool_can_be_locked();

// `hook` is what the call does where no lock is held.
template <Detour kDetour, typename Function, typename Hook, typename... Args>
[[gnu::cold]] CUresult take_detour(Function next, Hook hook, Args... args) {
  if constexpr (kDetour == Detour::none) {
    return hook();
  } else if constexpr (kDetour == Detour::export_of_block) {
    return every_pool_can_be_locked() ? hook() : CUDA_ERROR_NOT_PERMITTED;
  } else if constexpr (kDetour == Detour::retain_of_primary) {
    return finish_end_of_primary(std::get<1>(std::tuple(args...))) ? hook() : CUDA_ERROR_NOT_PERMITTED;
  } else if constexpr (kDetour == Detour::to_the_driver || kDetour == Detour::after_emptying_pools) {
    if (!finish_end_of_current_context()) return CUDA_ERROR_NOT_PERMITTED;
    if (kDetour == Detour::after_emptying_pools) empty_default_pools_without_locks();
    return next(args...);
  } else {
    const auto subject = std::get<0>(std::tuple(args...));
    if constexpr (kDetour == Detour::free) {
      if (!free_inside_a_lock(next.symbol, as_address(subject))) return next(args...);
    } else if constexpr (kDetour == Detour::end_of_stream || kDetour == Detour::end_of_context) {
      postpone_end(subject, hook);
    } else {
      postpone_end_of_primary(subject, kDetour == Detour::reset_of_primary, hook);
    }
    return CUDA_SUCCESS;
  }
}

}  // namespace cupool
