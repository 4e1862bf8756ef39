// Launches that are the first to name a managed block, which cupool may prefetch.
#include "tests/answers/answers.h"

namespace {

constexpr std::size_t kBytes = 8 * kMiB;

// The process has run long enough for a prefetch.
CUdeviceptr filled_block() {
  sleep_ms(100);
  const CUdeviceptr block = allocate(kBytes, Memory::managed);
  std::memset(pointer_to(block), 1, kBytes);
  return block;
}

int last_prefetch_of(CUdeviceptr address, std::size_t bytes) {
  int place = 0;
  OK(cuMemRangeGetAttribute(&place, sizeof(place), CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION, address,
                            bytes));
  return place;
}

}  // namespace

CASE(a_launch_shows_in_no_range_query) {
  const Kernels kernels;
  // The first block is the driver's, and the others may be the pool's.
  for (int round = 0; round < 8; ++round) {
    const CUdeviceptr block = round == 0 ? filled_block() : allocate(kBytes, Memory::managed);
    OK(kernels.toggle(nullptr, block, kBytes, 2));
    EXPECT_EQ(last_prefetch_of(block, kBytes), CU_DEVICE_INVALID);
    OK(cuMemPrefetchAsync(block, kBytes / 2, location_of(0), 0, nullptr));
    EXPECT_EQ(last_prefetch_of(block, kBytes / 2), 0);
    EXPECT_EQ(last_prefetch_of(block, kBytes), CU_DEVICE_INVALID);
    EXPECT(holds_only(block, kBytes, round == 0 ? 3 : 2));
    OK(cuMemFree(block));
  }
}

CASE(a_first_launch_waits_for_no_earlier_work) {
  const Kernels kernels;
  const SharedWord flag;
  CUstream stream = create_stream();
  const std::array blocks{filled_block(), filled_block()};
  kernels.hog(stream, flag.address());
  for (const CUdeviceptr block : blocks) OK(kernels.toggle(stream, block, kBytes, 2));
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  flag.set(1);
  OK(cuStreamSynchronize(stream));
  for (const CUdeviceptr block : blocks) EXPECT(all_are(pointer_to(block), kBytes, 3));
}

CASE(a_first_launch_leaves_captures_intact) {
  const Kernels kernels;
  const std::array blocks{filled_block(), filled_block()};
  const std::array streams{create_stream(), create_stream()};
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  OK(cuStreamBeginCapture(streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (std::size_t at = 0; at < blocks.size(); ++at)
    OK(kernels.toggle(streams.at(at), blocks.at(at), kBytes, 2));
  OK(cuStreamEndCapture(streams[0], &graph));
  OK(cuGraphInstantiate(&executable, graph, 0));
  OK(cuGraphLaunch(executable, streams[0]));
  OK(cuCtxSynchronize());
  for (const CUdeviceptr block : blocks) EXPECT(all_are(pointer_to(block), kBytes, 3));
}

CASE(a_kernel_without_parameters_runs_beside_a_new_block) {
  CUfunction function = load_kernel("nothing");
  const CUdeviceptr block = filled_block();
  // As a runtime passes them.
  std::array<void*, 1> no_parameters{};
  OK(cuLaunchKernel(function, 1, 1, 64, 256, 1, 1, 0, nullptr, no_parameters.data(), nullptr));
  OK(cuCtxSynchronize());
  EXPECT(all_are(pointer_to(block), kBytes, 1));
}

CASE(a_launch_without_a_function_is_refused_beside_a_new_block) {
  CUdeviceptr block = filled_block();
  std::array<void*, 1> parameters{&block};
  EXPECT_EQ(cuLaunchKernel(nullptr, 1, 1, 64, 256, 1, 1, 0, nullptr, parameters.data(), nullptr),
            CUDA_ERROR_INVALID_HANDLE);
  EXPECT(all_are(pointer_to(block), kBytes, 1));
}
