// The process's contexts, devices and budgets. The lists only grow, so they are read without a lock.
#pragma once

#include "shim/interpose/driver.h"
#include "shim/memory/context.h"

namespace cupool {

namespace detail {
inline constinit std::atomic<Context*> newest_context = nullptr;
}

template <typename Visit>
void for_each_context(Visit visit) {
  for (Context* context = detail::newest_context.load(); context != nullptr; context = context->next())
    visit(*context);
}

// Waits while the context may be dying.
inline Context* find_context(CUcontext handle) {
  for (Context* context = detail::newest_context.load(std::memory_order_acquire); context != nullptr;
       context = context->next()) {
    if (context->handle() == handle && (!context->wait_out_closing() || context->handle() == handle))
      return context;
  }
  return nullptr;
}

// Takes on the current context, or the primary context behind it. Null if the driver will not describe it.
[[gnu::noinline]] Context* add_current_context(CUcontext handle);

inline CUcontext current_handle() {
  CUcontext handle = nullptr;
  return driver::cuCtxGetCurrent(&handle) == CUDA_SUCCESS ? handle : nullptr;
}

inline Context* current_context() {
  CUcontext handle = current_handle();
  if (handle == nullptr) return nullptr;
  Context* context = find_context(handle);
  return context != nullptr ? context : add_current_context(handle);
}

// Null if the driver will not describe the device.
Device* device_at(int ordinal);
Budget& pinned_budget();

}  // namespace cupool
