#include "cli/commands/bandwidth.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "cli/commands/loaded_driver.h"
#include "pool/base/clock.h"

namespace cupool::cli {
namespace {

template <typename Copy>
double median_rate(Bytes size, Copy copy) {
  constexpr Nanoseconds kLength = 50'000'000;
  const auto synchronize = driver_function<decltype(&cuCtxSynchronize)>("cuCtxSynchronize");
  std::vector<Nanoseconds> times;
  for (const Nanoseconds end = monotonic_now() + kLength; times.size() < 5 || monotonic_now() < end;) {
    const Nanoseconds start = monotonic_now();
    check_result("a copy", copy());
    check_result("a copy", synchronize());
    times.push_back(monotonic_now() - start);
  }
  std::ranges::sort(times);
  return static_cast<double>(size) / static_cast<double>(std::max<Nanoseconds>(times[times.size() / 2], 1));
}

}  // namespace

Bandwidth measure_bandwidth(Bytes size, bool pinned) {
  CUdeviceptr device = 0;
  CUPOOL_DRIVER_CALL(cuMemAlloc, &device, size);
  // The driver is a fifth slower at some offsets in a page, so every process measures at the same one.
  constexpr std::size_t kHostPage = 4096;
  std::vector<char> pageable(pinned ? 0 : size + kHostPage);
  void* host = pageable.data();
  std::size_t room = pageable.size();
  std::align(kHostPage, size, host, room);
  if (pinned) CUPOOL_DRIVER_CALL(cuMemAllocHost, &host, size);
  std::memset(host, 1, size);
  const auto to_device = driver_function<decltype(&cuMemcpyHtoD)>("cuMemcpyHtoD_v2");
  const auto to_host = driver_function<decltype(&cuMemcpyDtoH)>("cuMemcpyDtoH_v2");
  const Bandwidth bandwidth{median_rate(size, [&] { return to_device(device, host, size); }),
                            median_rate(size, [&] { return to_host(host, device, size); })};
  if (pinned) CUPOOL_DRIVER_CALL(cuMemFreeHost, host);
  CUPOOL_DRIVER_CALL(cuMemFree, device);
  return bandwidth;
}

std::optional<double> pcie_limit() {
  constexpr std::array kPerLaneByGeneration{0.25, 0.5, 0.985, 1.969, 3.938, 7.563};
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  const auto call = [nvml]<typename... Args>(const char* name, Args... args) {
    void* function = nvml != nullptr ? dlsym(nvml, name) : nullptr;
    return function != nullptr && reinterpret_cast<int (*)(Args...)>(function)(args...) == 0;
  };
  if (!call("nvmlInit_v2")) return std::nullopt;
  std::array<char, 32> bus{};
  CUPOOL_DRIVER_CALL(cuDeviceGetPCIBusId, bus.data(), static_cast<int>(bus.size()), 0);
  void* device = nullptr;
  unsigned generation = 0;
  unsigned lanes = 0;
  const bool known = call("nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &device) &&
                     call("nvmlDeviceGetMaxPcieLinkGeneration", device, &generation) &&
                     call("nvmlDeviceGetMaxPcieLinkWidth", device, &lanes);
  if (!known || generation == 0 || generation > kPerLaneByGeneration.size() || lanes == 0)
    return std::nullopt;
  return kPerLaneByGeneration.at(generation - 1) * lanes;
}

}  // namespace cupool::cli
