// The demo for a machine with no GPU: buffers that come and go, through the driver API.
#include "tests/support/gpu.h"

int main() {
  use_primary_context();
  const auto start = std::chrono::steady_clock::now();
  long long checksum = 0;
  for (std::size_t step = 0; step < 500; ++step) {
    const std::size_t bytes = (1 + step % 8) * kMiB;
    const CUdeviceptr staging = allocate(bytes, Memory::pinned);
    const CUdeviceptr values = allocate(bytes);
    OK(cuMemsetD8(values, static_cast<unsigned char>(step % 100), kKiB));
    OK(cuMemcpyDtoH(pointer_to(staging), values, kKiB));
    checksum += *pointer_to(staging);
    OK(cuMemFree(values));
    OK(release(staging, Memory::pinned));
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%.3f s, checksum %lld\n", time.count(), checksum);
}
