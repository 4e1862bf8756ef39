#include "shim/memory/ipc_handle.h"

#include <array>
#include <cstring>

#include "pool/base/held_locks.h"
#include "shim/base/log.h"
#include "shim/base/no_cancellation.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/direct_blocks.h"
#include "shim/release/idle_gpu.h"

namespace cupool {
namespace {

constexpr std::size_t kSizeAt = 16;
constexpr std::size_t kOffsetAt = 28;

struct Extent {
  std::uint64_t size = 0;
  std::uint32_t offset = 0;
  bool operator==(const Extent&) const = default;
};

Extent extent_in(const CUipcMemHandle& handle) {
  Extent extent;
  std::memcpy(&extent.size, &handle.reserved[kSizeAt], sizeof(extent.size));
  std::memcpy(&extent.offset, &handle.reserved[kOffsetAt], sizeof(extent.offset));
  return extent;
}

void set_extent(CUipcMemHandle& handle, Extent extent) {
  std::memcpy(&handle.reserved[kSizeAt], &extent.size, sizeof(extent.size));
  std::memcpy(&handle.reserved[kOffsetAt], &extent.offset, sizeof(extent.offset));
}

// The first may take the last room in its page.
using Probes = std::array<CUdeviceptr, 3>;

// Two neighbours' handles must show their own sizes and offsets, and differ in nothing else.
IpcLayout probe_layout(Probes& probes) {
  CUipcMemHandle last_handle{};
  for (std::size_t number = 0; number < probes.size(); ++number) {
    // Sizes that no other field of a handle is likely to hold.
    const Bytes size = 300 + 17 * number;
    CUdeviceptr& pointer = probes.at(number);
    CUipcMemHandle handle{};
    if (driver::cuMemAlloc_v2(&pointer, size) != CUDA_SUCCESS) return IpcLayout::unchecked;
    const CUresult exported = driver::cuIpcGetMemHandle(&handle, pointer);
    if (exported == CUDA_ERROR_NOT_SUPPORTED) return IpcLayout::unused;
    if (exported != CUDA_SUCCESS)
      return exported == CUDA_ERROR_OUT_OF_MEMORY ? IpcLayout::unchecked : IpcLayout::unknown;
    if (extent_in(handle) != Extent{size, static_cast<std::uint32_t>(pointer % kPage)})
      return IpcLayout::unknown;
    set_extent(handle, {});
    if (number != 0 && pointer / kPage == probes.at(number - 1) / kPage)
      return std::memcmp(&handle, &last_handle, sizeof(handle)) == 0 ? IpcLayout::known : IpcLayout::unknown;
    last_handle = handle;
  }
  return IpcLayout::unknown;
}

// A free waits for the GPU, which an allocation must not. Beside running work the probes stay allocated.
void free_if_idle(Context& context, const Probes& probes) {
  const IdleGpu idle(context, IdleGpu::kPatience, IdleGpu::Look::after_first_launch);
  for (const CUdeviceptr probe : probes) {
    if (probe != 0 && (!idle || driver::cuMemFree_v2(probe) != CUDA_SUCCESS)) note_driver_bytes_kept();
  }
}

constinit std::atomic<IpcLayout> layout = IpcLayout::unchecked;

}  // namespace

IpcLayout check_ipc_layout(Context& context) {
  if (layout != IpcLayout::unchecked) return layout;
  const NoCancellation uncancelled;
  // Threads that probed at once would keep each other from freeing their probes.
  static constinit Mutex probing;
  const std::scoped_lock lock(probing);
  if (layout != IpcLayout::unchecked) return layout;
  const RelaxedCapture relaxed;
  Probes probes{};
  const IpcLayout found = probe_layout(probes);
  if (probes.front() != 0) free_if_idle(context, probes);
  layout = found;
  if (found == IpcLayout::unknown)
    log(LogLevel::info,
        "this driver's IPC handles have an unknown layout; caching only device blocks of whole pages");
  return layout;
}

IpcLayout ipc_layout() { return layout; }

void narrow_ipc_handle(CUipcMemHandle& handle, const BlockInfo& block) {
  if (layout == IpcLayout::known)
    set_extent(handle, {block.requested, static_cast<std::uint32_t>(block.address - block.segment.base)});
}

}  // namespace cupool
