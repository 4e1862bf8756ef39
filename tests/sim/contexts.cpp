#include <unistd.h>

#include <bit>
#include <cstdio>

#include "tests/sim/model.h"

using namespace sim;

namespace {

Context* from(CUcontext handle) {
  return handle != nullptr ? reinterpret_cast<Context*>(handle) : this_thread.current();
}
CUcontext handle_of(Context* context) { return reinterpret_cast<CUcontext>(context); }
bool exists(CUdevice device) {
  return device >= 0 && static_cast<std::size_t>(device) < world().devices.size();
}
Context& primary_of(CUdevice device) { return world().devices.at(static_cast<std::size_t>(device)).primary; }

void activate(Context& context, CUdevice device, bool primary) {
  if (context.alive) return;
  context = {.device = device,
             .primary = primary,
             .alive = true,
             .references = context.references,
             .id = world().next_id++};
}

CUresult release_primary(Call& call, CUdevice device, bool reset) {
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  Context& primary = primary_of(device);
  if (!reset && primary.references == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (!reset && --primary.references != 0) return CUDA_SUCCESS;
  call.wait_for(&primary);
  destroy_context(&primary);
  return CUDA_SUCCESS;
}

CUresult destroy_own(Call& call, Context* context) {
  if (context == nullptr || context->primary || !context->alive) return CUDA_ERROR_INVALID_CONTEXT;
  call.wait_for(context);
  destroy_context(context);
  if (this_thread.current() == context) --this_thread.depth;
  return CUDA_SUCCESS;
}

}  // namespace

void sim::destroy_context(Context* context) {
  context->alive = false;
  context->fence.clear();
  release_after_synchronization();
  std::erase_if(world().allocations, [&](const auto& entry) { return entry.second.context == context; });
  std::erase_if(world().streams, [&](const auto& entry) { return entry.second->context == context; });
  std::erase_if(world().default_streams, [&](const auto& entry) { return entry.second->context == context; });
  std::erase_if(world().capturing, [&](const auto& queue) { return queue->context == context; });
  std::erase_if(world().events, [&](const auto& entry) { return entry.second.first == context; });
}

CUresult cuInit(unsigned /*flags*/) {
  if (world().devices.empty()) return CUDA_ERROR_NO_DEVICE;
  if (world().process == 0) world().process = getpid();
  return world().process == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  if (world().process != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  *count = static_cast<int>(world().devices.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, static_cast<std::size_t>(size), "simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  SIM_ENTER(kNothing);
  *bytes = world().capacity;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  SIM_ENTER(kNothing);
  *value = attribute == CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT ? 512 : 0;
  if (attribute == CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED ||
      attribute == CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)
    *value = 1;
  if (attribute == CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)
    *value = setting("SIM_NO_CONCURRENCY", 0) == 0 ? 1 : 0;
  if (attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)
    *value = static_cast<int>(setting("SIM_COHERENT", 0));
  if (attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)
    *value = setting("SIM_NO_POOLS", 0) == 0 ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  SIM_ENTER(kNothing);
  const char* card = device == 0 ? std::getenv("SIM_CARD") : nullptr;
  const std::string name = card != nullptr ? card : std::to_string(getpid()) + ' ' + std::to_string(device);
  *uuid = std::bit_cast<CUuuid>(std::array<std::size_t, 2>{std::hash<std::string>()(name), 0});
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  SIM_ENTER(kNothing);
  if (!exists(device)) return CUDA_ERROR_INVALID_DEVICE;
  activate(primary_of(device), device, true);
  ++primary_of(device).references;
  *context = handle_of(&primary_of(device));
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  SIM_ENTER(kNothing);
  return release_primary(call, device, false);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  SIM_ENTER(kNothing);
  return release_primary(call, device, true);
}

CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams* /*parameters*/, unsigned /*flags*/,
                     CUdevice device) {
  SIM_ENTER(kNothing);
  // Handles are reused, as the driver's are.
  auto& contexts = world().contexts;
  const auto dead = std::ranges::find_if(
      contexts, [](const Context& old) { return !old.alive && old.green_parent == nullptr; });
  Context& context = dead != contexts.end() ? *dead : contexts.emplace_back();
  activate(context, device, false);
  context.references = 1;
  *handle = handle_of(this_thread.stack.at(this_thread.depth++) = &context);
  return CUDA_SUCCESS;
}

CUresult cuCtxDestroy(CUcontext context) {
  SIM_ENTER(kNothing);
  return destroy_own(call, from(context));
}

CUresult cuCtxAttach(CUcontext* context, unsigned /*flags*/) {
  SIM_ENTER(kContext);
  ++this_thread.current()->references;
  *context = handle_of(this_thread.current());
  return CUDA_SUCCESS;
}

CUresult cuCtxDetach(CUcontext context) {
  SIM_ENTER(kContext);
  return --from(context)->references == 0 ? destroy_own(call, from(context)) : CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  SIM_ENTER(kNothing);
  if (this_thread.depth != 0) --this_thread.depth;
  if (context != nullptr) this_thread.stack.at(this_thread.depth++) = from(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  SIM_ENTER(kNothing);
  if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  this_thread.stack.at(this_thread.depth++) = from(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  SIM_ENTER(kContext);
  if (context != nullptr) *context = handle_of(this_thread.current());
  --this_thread.depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  SIM_ENTER(kNothing);
  *context = handle_of(this_thread.current());
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  SIM_ENTER(kContext);
  *device = current_owner()->device;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetFlags(unsigned* flags) {
  SIM_ENTER(kContext);
  *flags = current_owner()->flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetFlags(unsigned flags) {
  SIM_ENTER(kContext);
  current_owner()->flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  SIM_ENTER(kNothing);
  primary_of(device).flags = flags;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  SIM_ENTER(kNothing);
  *id = from(context)->id;
  return health_of(from(context));
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  SIM_ENTER(kNothing);
  *version = 3020;
  return from(context)->owner()->alive ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned /*flags*/) {
  SIM_ENTER(kContext | kHealth);
  return from(peer)->device != current_owner()->device ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxDisablePeerAccess(CUcontext /*peer*/) { return Call(__func__, kContext).refusal(); }

CUresult cuDeviceGetDevResource(CUdevice /*device*/, CUdevResource* /*resource*/,
                                CUdevResourceType /*type*/) {
  return CUDA_SUCCESS;
}
CUresult cuDevSmResourceSplitByCount(CUdevResource* /*parts*/, unsigned* /*count*/,
                                     const CUdevResource* /*whole*/, CUdevResource* /*rest*/,
                                     unsigned /*flags*/, unsigned /*least*/) {
  return CUDA_SUCCESS;
}
CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* /*out*/, CUdevResource* /*parts*/, unsigned /*count*/) {
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc /*resources*/, CUdevice device,
                          unsigned /*flags*/) {
  SIM_ENTER(kNothing);
  activate(primary_of(device), device, true);
  ++primary_of(device).references;
  Context& context = world().contexts.emplace_back();
  context.green_parent = &primary_of(device);
  *green = reinterpret_cast<CUgreenCtx>(&context);
  return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  *context = reinterpret_cast<CUcontext>(green);
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  SIM_ENTER(kNothing);
  return release_primary(call, reinterpret_cast<Context*>(green)->owner()->device, false);
}
