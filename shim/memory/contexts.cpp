#include "shim/memory/contexts.h"

#include <pthread.h>

#include <map>

#include "pool/from_settings.h"
#include "shim/base/host_memory.h"
#include "shim/base/process.h"

namespace cupool {
namespace {

// Held only across driver calls that read a value.
constinit std::mutex mutex;
constinit std::map<int, Device*>* devices = nullptr;
constinit Budget* shared_pinned_budget = nullptr;

// Memory allocated under a green context belongs to the primary context.
CUcontext owner_of_current(CUcontext handle) {
  CUcontext primary = nullptr;
  CUgreenCtx green = nullptr;
  const bool known = driver::cuStreamGetCtx_v2(CU_STREAM_LEGACY, &primary, &green) == CUDA_SUCCESS;
  return known && green != nullptr ? primary : handle;
}

// Null if another thread was first.
Context* open_context(CUcontext handle, Device& device) {
  const std::scoped_lock lock(mutex);
  Context* same = nullptr;
  Context* unused = nullptr;
  for_each_context([&](Context& context) {
    if (context.handle() == handle) same = &context;
    if (context.vacant() && &context.device() == &device) unused = &context;
  });
  if (same != nullptr) return nullptr;
  if (unused == nullptr) {
    // The driver refuses a child of a process that uses CUDA, and the pools' locks may be held at the fork.
    if (detail::newest_context == nullptr) pthread_atfork(nullptr, nullptr, &go_passive);
    unused = new Context(device, detail::newest_context);
    detail::newest_context = unused;
  }
  unused->open(handle);
  return unused;
}

}  // namespace

Context* add_current_context(CUcontext handle) {
  handle = owner_of_current(handle);
  if (Context* known = find_context(handle)) return known;
  unsigned version = 0;
  CUdevice ordinal = 0;
  if (driver::cuCtxGetApiVersion(handle, &version) != CUDA_SUCCESS ||
      driver::cuCtxGetDevice(&ordinal) != CUDA_SUCCESS) {
    return nullptr;
  }
  Device* device = device_at(ordinal);
  if (device == nullptr) return nullptr;
  Context* added = open_context(handle, *device);
  if (added == nullptr) return find_context(handle);
  // Copies between contexts need no peer access, and a fence orders only its own context.
  for_each_context([added](Context& other) {
    if (&other == added || other.handle() == nullptr) return;
    other.require_real_waits("the process has several contexts");
    added->require_real_waits("the process has several contexts");
  });
  return added;
}

Device* device_at(int ordinal) {
  const std::scoped_lock lock(mutex);
  if (devices == nullptr) devices = new std::map<int, Device*>;
  Device*& device = (*devices)[ordinal];
  std::size_t capacity = 0;
  int alignment = 0;
  if (device == nullptr && driver::cuDeviceTotalMem_v2(&capacity, ordinal) == CUDA_SUCCESS &&
      driver::cuDeviceGetAttribute(&alignment, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, ordinal) ==
          CUDA_SUCCESS) {
    device = new Device{ordinal, budget_for(settings(), MemoryKind::device, capacity),
                        static_cast<Bytes>(alignment)};
  }
  return device;
}

Budget& pinned_budget() {
  const std::scoped_lock lock(mutex);
  if (shared_pinned_budget == nullptr) {
    shared_pinned_budget = new Budget(budget_for(settings(), MemoryKind::pinned, host_capacity()));
  }
  return *shared_pinned_budget;
}

}  // namespace cupool
