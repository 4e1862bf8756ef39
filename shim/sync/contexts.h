// The process's contexts and devices. The lists only grow, so they are read without a lock.
#pragma once

#include "shim/interpose/driver.h"
#include "shim/sync/context.h"

namespace cupool {

namespace detail {
inline constinit std::atomic<Context*> newest_context = nullptr;
inline constinit std::atomic<int> live_contexts = 0;
}  // namespace detail

template <typename Visit>
void for_each_context(Visit visit) {
  for (Context* context = detail::newest_context.load(); context != nullptr; context = context->next())
    visit(*context);
}

inline bool several_contexts() {
  const Context* newest = detail::newest_context.load(std::memory_order_acquire);
  return newest != nullptr && newest->next() != nullptr;
}

// These count every context that the program makes, even one in which it never allocates.
inline void count_live_contexts(int change) { detail::live_contexts += change; }
inline bool several_live_contexts() { return detail::live_contexts.load(std::memory_order_relaxed) > 1; }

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

// For a green context's stream, that is the primary context. Null if the driver refuses the stream.
CUcontext owner_of_stream(CUstream stream);

inline Context* current_context() {
  CUcontext handle = current_handle();
  if (handle == nullptr) return nullptr;
  Context* context = find_context(handle);
  return context != nullptr ? context : add_current_context(handle);
}

// `peer` can reach the memory of every context on the device, present and future.
void note_access_to_device(Context& peer, int ordinal);

// Null if the driver will not describe the device.
const Device* device_at(int ordinal);

}  // namespace cupool
