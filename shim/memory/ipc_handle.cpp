#include "shim/memory/ipc_handle.h"

#include <cstring>

#include "shim/interpose/scopes.h"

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

enum class Layout : std::uint8_t { unchecked, known, unknown };

// Two neighbours' handles must show their own sizes and offsets, and differ in nothing else. The probes
// stay allocated, since a free would wait for the GPU and an export does not.
Layout probe_layout() {
  constexpr int kMostProbes = 3;  // The first may take the last room in its page.
  const RelaxedCapture relaxed;
  CUdeviceptr last = 0;
  CUipcMemHandle last_handle{};
  for (int probe = 0; probe < kMostProbes; ++probe) {
    const Bytes size = 300 + 17 * static_cast<Bytes>(probe);
    CUdeviceptr pointer = 0;
    CUipcMemHandle handle{};
    if (driver::cuMemAlloc_v2(&pointer, size) != CUDA_SUCCESS ||
        driver::cuIpcGetMemHandle(&handle, pointer) != CUDA_SUCCESS) {
      return Layout::unchecked;
    }
    if (extent_in(handle) != Extent{size, static_cast<std::uint32_t>(pointer % kPage)})
      return Layout::unknown;
    set_extent(handle, {});
    if (pointer / kPage == last / kPage) {
      return std::memcmp(&handle, &last_handle, sizeof(handle)) == 0 ? Layout::known : Layout::unknown;
    }
    last = pointer;
    last_handle = handle;
  }
  return Layout::unknown;
}

constinit std::atomic<Layout> layout = Layout::unchecked;

}  // namespace

bool narrow_ipc_handle(CUipcMemHandle& handle, const BlockInfo& block) {
  if (layout == Layout::unchecked) layout = probe_layout();
  if (layout != Layout::known || extent_in(handle) != Extent{block.segment.size, 0}) return false;
  set_extent(handle, {block.requested, static_cast<std::uint32_t>(block.address - block.segment.base)});
  return true;
}

}  // namespace cupool
