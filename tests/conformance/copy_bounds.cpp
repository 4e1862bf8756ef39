// Copies and fills that leave the allocation which their pointer names.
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

void observe_small_overruns_of(Memory kind, CUdeviceptr whole, char* pageable) {
  constexpr std::size_t kBytes = 1000;
  allocate(kBytes, kind);
  const CUdeviceptr block = allocate(kBytes, kind);
  allocate(kBytes, kind);
  for (const std::size_t bytes : {kBytes, kBytes + 4, 2 * kBytes}) {
    const std::string what = name_of(kind) + ' ' + std::to_string(bytes) + " bytes of 1000";
    observe(what + " filled", cuMemsetD8(block, 1, bytes), cuMemsetD32Async(block, 1, bytes / 4, nullptr),
            cuMemsetD2D8(block, bytes - 4, 1, 4, 2));
    observe(what + " copied", cuMemcpy(block, whole, bytes), cuMemcpy(whole, block, bytes),
            cuMemcpyDtoD(block, whole, bytes));
    if (kind == Memory::pinned) {
      observe(what + " as the host end", cuMemcpyHtoD(whole, pointer_to(block), bytes),
              cuMemcpyDtoH(pointer_to(block), whole, bytes),
              cuMemcpyHtoDAsync(whole, pointer_to(block), bytes, nullptr));
    } else {
      observe(what + " as the device end", cuMemcpyHtoD(block, pageable, bytes),
              cuMemcpyDtoH(pageable, block, bytes));
    }
  }
  OK(release(block, kind));
  observe(name_of(kind) + " freed, filled", cuMemsetD8(block, 1, 4), cuMemsetD8(block, 1, 0));
  if (kind == Memory::device)
    observe("freed, copied", cuMemcpyHtoD(block, pageable, 4), cuMemcpyDtoH(pageable, block, 4));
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

void observe_small_overruns() {
  std::vector<char> pageable(kMiB);
  const CUdeviceptr whole = allocate(pageable.size());
  begin_managed_pooling();
  for (const Memory kind : {Memory::device, Memory::pinned, Memory::managed})
    observe_small_overruns_of(kind, whole, pageable.data());
}
