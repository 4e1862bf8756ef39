// Copies that leave the allocation which their pointer names. Each is large enough to be staged or checked.
#include <algorithm>
#include <vector>

#include "tests/conformance/observe.h"

namespace {

void observe_directed_overruns(CUdeviceptr whole) {
  constexpr std::size_t kBytes = 3 * kMiB + 123;
  const CUdeviceptr device = allocate(kBytes);
  char* pinned = pointer_to(allocate(kBytes, Memory::pinned));
  for (const std::size_t bytes : {kBytes, kBytes + 1}) {
    observe("directed copies to the end, then one byte past it", cuMemcpyDtoD(device, whole, bytes),
            cuMemcpyDtoD(whole, device, bytes), cuMemcpyHtoD(whole, pinned, bytes),
            cuMemcpyDtoH(pinned, whole, bytes));
  }
}

void observe_offsets(char* pageable) {
  constexpr std::size_t kRowBytes = 4096;
  constexpr std::size_t kRows = 1024;
  constexpr std::size_t kSkippedRows = 256;
  const auto upload = [](CUdeviceptr to, std::size_t to_row, const char* from, std::size_t from_row) {
    const CUDA_MEMCPY2D rows{.srcY = from_row,
                             .srcMemoryType = CU_MEMORYTYPE_HOST,
                             .srcHost = from,
                             .srcPitch = kRowBytes,
                             .dstY = to_row,
                             .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                             .dstDevice = to,
                             .dstPitch = kRowBytes,
                             .WidthInBytes = kRowBytes,
                             .Height = kRows};
    return cuMemcpy2D(&rows);
  };
  const auto [low, high] = std::minmax({allocate(8 * kMiB), allocate(8 * kMiB)});
  observe("an offset inside a block", upload(low, kSkippedRows, pageable, kSkippedRows));
  observe("an offset into another block", upload(low, (high - low) / kRowBytes, pageable, 0));
  OK(cuMemHostRegister(pageable, kRowBytes, 0));
  observe("an offset out of registered memory", upload(low, 0, pageable, kSkippedRows));
}

}  // namespace

void observe_copy_bounds() {
  // Staging begins with a copy of this size.
  std::vector<char> pageable(64 * kMiB);
  const CUdeviceptr whole = allocate(pageable.size());
  OK(cuMemcpyHtoD(whole, pageable.data(), pageable.size()));
  observe_directed_overruns(whole);
  observe_offsets(pageable.data());
  OK(cuMemHostUnregister(pageable.data()));
}
