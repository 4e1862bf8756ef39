// One run of every kind of operation while a driver call, or a host allocation, fails.
#include <cstring>

#include "tests/scenarios/scenario.h"

namespace {

struct Block {
  CUdeviceptr address = 0;
  std::size_t bytes = 0;
  Memory kind = Memory::device;
};

template <typename Call>
bool succeeds(Call call) {
  sim_arm(true);
  const CUresult result = call();
  sim_arm(false);
  EXPECT(result == CUDA_SUCCESS || result == CUDA_ERROR_UNKNOWN || result == CUDA_ERROR_OUT_OF_MEMORY ||
         result == CUDA_ERROR_NOT_SUPPORTED);
  return result == CUDA_SUCCESS;
}

// There is only one failure, so what fails must leave things so that it works the next time.
template <typename Call>
void at_second_try(Call call) {
  EXPECT(succeeds(call) || succeeds(call));
}

}  // namespace

SCENARIO(one_failure) {
  const Kernels kernels;
  CUstream stream = create_stream();
  std::vector<Block> live;
  const auto add = [&](Memory kind, std::size_t bytes, bool on_stream = false) {
    CUdeviceptr address = 0;
    at_second_try([&] {
      return on_stream ? cuMemAllocAsync(&address, bytes, stream) : try_allocate(kind, bytes, address);
    });
    for (const Block& other : live)
      EXPECT(address + bytes <= other.address || other.address + other.bytes <= address);
    live.push_back({address, bytes, kind});
  };
  const auto remove = [&](bool on_stream = false) {
    const Block block = live.back();
    live.pop_back();
    kernels.delay(stream, 200us);
    at_second_try([&] {
      return on_stream ? cuMemFreeAsync(block.address, stream) : release(block.address, block.kind);
    });
  };
  add(Memory::device, kKiB);
  add(Memory::pinned, kKiB);
  // The first is the driver's, and the second is pooled.
  add(Memory::managed, kKiB);
  remove();
  add(Memory::managed, kKiB);
  for (const std::size_t megabytes : {4UL, 9UL}) {
    add(Memory::device, megabytes * kMiB);
    remove();
  }
  add(Memory::device, 3 * kMiB, true);
  remove(true);
  add(Memory::device, 3 * kMiB);
  CUipcMemHandle handle{};
  at_second_try([&] { return cuIpcGetMemHandle(&handle, live.back().address); });

  CUstream capturing = create_stream();
  CUgraph graph = nullptr;
  at_second_try([&] { return cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_RELAXED); });
  remove();
  OK(cuStreamEndCapture(capturing, &graph));
  while (!live.empty()) remove();
  OK(cuCtxSynchronize());
  // The one failure may fall inside the check, or may have kept cupool from starting.
  cupool_status checked = API(cupool_check)();
  if (checked == CUPOOL_FAILED) checked = API(cupool_check)();
  EXPECT(checked == CUPOOL_OK || (checked == CUPOOL_INACTIVE && std::getenv("FAIL_MALLOC_AT") != nullptr));
  std::puts(sim_arm(false) ? "injected" : "complete");
}

SCENARIO(hits_use_no_heap) {
  const auto host_allocations =
      reinterpret_cast<long (*)()>(dlsym(RTLD_DEFAULT, "host_allocations_by_cupool"));
  const auto pairs = [] {
    for (std::size_t round = 0; round < 1000; ++round) cache(kKiB << (round % 15), kBothKinds.at(round % 2));
  };
  // A pool's first lease makes its table, whenever that comes.
  for (std::size_t round = 0; round < 40'000; ++round) cache(kKiB, kBothKinds.at(round % 2));
  pairs();
  pairs();
  const long before = host_allocations();
  pairs();
  EXPECT_EQ(host_allocations(), before);
}
