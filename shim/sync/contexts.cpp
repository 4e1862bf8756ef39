#include "shim/sync/contexts.h"

#include <pthread.h>

#include <bit>
#include <map>

#include "pool/base/held_locks.h"
#include "shim/base/process.h"

namespace cupool {
namespace {

// Held only across driver calls that read a value.
constinit Mutex mutex;
constinit std::map<int, Device>* devices = nullptr;

// The UUID is random, so 64 bits of it will do. It tells MIG instances apart.
Card card_of(CUdevice ordinal) {
  CUuuid uuid{};
  if (driver::cuDeviceGetUuid_v2(&uuid, ordinal) != CUDA_SUCCESS) return 0;
  const auto halves = std::bit_cast<std::array<Card, 2>>(uuid);
  return halves[0] ^ halves[1];
}

// A managed block outlives the question of which devices the program will use.
bool all_share_managed_memory() {
  int count = 0;
  int shares = driver::cuDeviceGetCount(&count) == CUDA_SUCCESS ? 1 : 0;
  for (CUdevice ordinal = 0; shares != 0 && ordinal < count; ++ordinal) {
    if (driver::cuDeviceGetAttribute(&shares, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, ordinal) !=
        CUDA_SUCCESS)
      return false;
  }
  return shares != 0;
}

// Null if another thread was first.
Context* open_context(CUcontext handle, const Device& device) {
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
  // Memory allocated under a green context belongs to the primary context.
  if (CUcontext owner = owner_of_stream(CU_STREAM_LEGACY)) handle = owner;
  if (Context* known = find_context(handle)) return known;
  unsigned version = 0;
  CUdevice ordinal = 0;
  if (driver::cuCtxGetApiVersion(handle, &version) != CUDA_SUCCESS ||
      driver::cuCtxGetDevice(&ordinal) != CUDA_SUCCESS) {
    return nullptr;
  }
  const Device* device = device_at(ordinal);
  if (device == nullptr) return nullptr;
  Context* added = open_context(handle, *device);
  if (added == nullptr) return find_context(handle);
  if (unsigned flags = 0; driver::cuCtxGetFlags(&flags) == CUDA_SUCCESS) added->note_flags(flags);
  // Copies between contexts need no peer access, and a fence orders only its own context.
  for_each_context([added](Context& other) {
    if (&other == added || other.handle() == nullptr) return;
    other.require_real_waits("the process has several contexts");
    added->require_real_waits("the process has several contexts");
    if (other.reaches(added->device().ordinal)) added->set_peer(other, true);
  });
  return added;
}

CUcontext owner_of_stream(CUstream stream) {
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  if (driver::cuStreamGetCtx_v2(stream, &context, &green) != CUDA_SUCCESS)
    driver::cuStreamGetCtx(stream, &context);
  return context;
}

void note_access_to_device(Context& peer, int ordinal) {
  peer.note_reach(ordinal);
  for_each_context([&](Context& owner) {
    if (owner.handle() != nullptr && owner.device().ordinal == ordinal) owner.set_peer(peer, true);
  });
}

const Device* device_at(int ordinal) {
  const std::scoped_lock lock(mutex);
  if (devices == nullptr) devices = new std::map<int, Device>;
  if (const auto known = devices->find(ordinal); known != devices->end()) return &known->second;
  std::size_t capacity = 0;
  int alignment = 0;
  if (driver::cuDeviceTotalMem_v2(&capacity, ordinal) != CUDA_SUCCESS ||
      driver::cuDeviceGetAttribute(&alignment, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, ordinal) !=
          CUDA_SUCCESS) {
    return nullptr;
  }
  const auto value_of = [ordinal](CUdevice_attribute attribute) {
    int value = 0;
    return driver::cuDeviceGetAttribute(&value, attribute, ordinal) == CUDA_SUCCESS
               ? static_cast<Bytes>(value)
               : 0;
  };
  const auto has = [&](CUdevice_attribute attribute) { return value_of(attribute) != 0; };
  // The clock is in kHz, and each cycle moves the bus's width in bits twice.
  const Bytes bandwidth = value_of(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                          value_of(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) * 2 / 8 / 1000;
  // 25 GB/s, for a device that does not say.
  constexpr Bytes kLeastBandwidth = 25'000;
  const Device device{
      .ordinal = ordinal,
      .capacity = capacity,
      .pitch_alignment = static_cast<Bytes>(alignment),
      .bytes_per_microsecond = std::max(bandwidth, kLeastBandwidth),
      .has_stream_ordered_frees = has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED),
      .reads_pageable_memory = has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES),
      .registers_host_memory = has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) &&
                               has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM),
      .shares_managed_memory = all_share_managed_memory(),
      .card = card_of(ordinal)};
  return &devices->emplace(ordinal, device).first->second;
}

}  // namespace cupool
