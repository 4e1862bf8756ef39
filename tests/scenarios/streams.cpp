// The free modes and stream-ordered reuse.
#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/scenarios/scenario.h"

namespace {

CUdeviceptr allocate_on(CUstream stream, std::size_t bytes = 32 * kMiB) {
  CUdeviceptr block = 0;
  OK(cuMemAllocAsync(&block, bytes, stream));
  return block;
}

void order(CUstream earlier, CUstream later) {
  CUevent event = create_event();
  OK(cuEventRecord(event, earlier));
  OK(cuStreamWaitEvent(later, event, 0));
}

bool later_work_waits(const HeldStream& held) {
  CUstream other = create_stream();
  held.kernels.delay(other, 0ns);
  return cuStreamQuery(other) == CUDA_ERROR_NOT_READY;
}

bool frees_are_pending() {
  OK(API(cupool_write_report)("pending.json"));
  const nlohmann::json report = nlohmann::json::parse(std::ifstream("pending.json"));
  return std::ranges::any_of(report.at("pools"),
                             [](const auto& pool) { return pool.at("pending_bytes") != 0; });
}

// A synchronization skips its poll while cupool's own thread polls, so its frees may end a little later.
void await_pending_frees() {
  eventually([] { return !frees_are_pending(); });
}

}  // namespace

SCENARIO(a_synchronization_ends_pending_frees) {
  const HeldStream held;
  constexpr int kRounds = 20;
  int ended = 0;
  for (int round = 0; round < kRounds; ++round) {
    held.hold();
    OK(cuMemFreeAsync(allocate_on(held.stream), held.stream));
    EXPECT(frees_are_pending());
    held.let_go();
    OK(cuStreamSynchronize(held.stream));
    if (!frees_are_pending()) ++ended;
  }
  // Not every one, for the reason given at `await_pending_frees`.
  EXPECT(ended > kRounds / 2);
}

SCENARIO(fence_orders_the_device_only) {
  const HeldStream held;
  const CUdeviceptr block = allocate(kMiB);
  const CUdeviceptr pinned = allocate(kKiB, Memory::pinned);
  held.hold();
  OK(cuMemFree(block));
  EXPECT(later_work_waits(held));
  EXPECT_EQ(allocate(kMiB), block);
  OK(release(pinned, Memory::pinned));
  EXPECT(allocate(kKiB, Memory::pinned) != pinned);
  held.let_go();
  OK(cuCtxSynchronize());
  await_pending_frees();
  EXPECT_EQ(allocate(kKiB, Memory::pinned), pinned);
}

SCENARIO(a_fence_orders_a_clear_too) {
  const HeldStream held;
  const CUdeviceptr block = allocate(4 * kMiB);
  held.hold();
  OK(cuMemsetD8Async(block, 7, 4 * kMiB, held.stream));
  OK(cuMemFree(block));
  EXPECT_EQ(allocate(4 * kMiB), block);
  CUstream other = create_stream();
  OK(cuMemsetD8Async(block, 9, 1, other));
  held.let_go();
  OK(cuCtxSynchronize());
  EXPECT_EQ(*pointer_to(block), 9);
  EXPECT_EQ(std::count(pointer_to(block), pointer_to(block) + 4 * kMiB, 0), 4 * kMiB - 1);
}

SCENARIO(defer_calls_no_driver) {
  const HeldStream held;
  const CUdeviceptr block = allocate(kKiB);
  held.hold();
  const auto calls = [] {
    return sim_own_calls("verdict") + sim_own_calls("cuCtxRecordEvent") + sim_own_calls("cuCtxGetCurrent");
  };
  const long before = calls();
  OK(cuMemFree(block));
  EXPECT_EQ(calls(), before);
  EXPECT_EQ(cuMemFree(block), CUDA_ERROR_INVALID_VALUE);
  EXPECT(allocate(kKiB) != block);
  EXPECT(!later_work_waits(held));
  held.let_go();
}

SCENARIO(defer_fences_rather_than_grow) {
  const HeldStream held;
  held.hold();
  for (int round = 0; round < 100; ++round) cache(100 * kMiB);
  EXPECT_EQ(stats_of().reserved_bytes, 100 * kMiB);
  EXPECT(later_work_waits(held));
  for (int round = 0; round < 200'000; ++round) cache(512);
  held.let_go();
}

SCENARIO(defer_stops_waiting_for_frees_that_never_finish) {
  const HeldStream held;
  held.hold();
  for (int round = 0; round < 1000; ++round) cache(kMiB);
  EXPECT(later_work_waits(held));
  held.let_go();
}

SCENARIO(frees_wait_once_memory_is_shared) {
  const HeldStream held;
  const CUdeviceptr shared = allocate(4 * kMiB);
  const CUdeviceptr other = allocate(kKiB);
  cache(kKiB);
  const std::string how = std::getenv("SHARED_BY");
  CUipcMemHandle handle{};
  int value = 1;
  if (how == "IPC") OK(cuIpcGetMemHandle(&handle, shared));
  if (how == "dma-buf")
    OK(cuMemGetHandleForAddressRange(&value, shared, kMiB, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
  if (how == "RDMA") OK(cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, shared));
  if (how == "context") OK(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
  if (how == "set up") OK(cuDevicePrimaryCtxSetFlags(0, CU_CTX_SYNC_MEMOPS));
  if (how == "several contexts") {
    CUcontext owner = use_primary_context(0);
    use_primary_context(1);
    OK(cuCtxEnablePeerAccess(owner, 0));
  }
  held.kernels.delay(held.stream, 50ms);
  OK(cuMemFree(other));
  EXPECT(!held.busy());
}

SCENARIO(stream_ordered_reuse) {
  const HeldStream held;
  held.hold();
  const CUdeviceptr block = allocate_on(held.stream);
  OK(cuMemFreeAsync(block, held.stream));
  EXPECT_EQ(allocate_on(held.stream), block);
  OK(cuMemFreeAsync(block, held.stream));

  CUstream middle = create_stream();
  CUstream last = create_stream();
  EXPECT(allocate_on(last) != block);
  EXPECT(allocate(32 * kMiB) != block);
  order(held.stream, middle);
  order(middle, last);
  EXPECT_EQ(allocate_on(last), block);
  OK(cuMemFreeAsync(block, last));

  // A new stream gets the old one's handle, and none of its rights.
  OK(cuStreamDestroy(last));
  EXPECT_EQ(address_of(create_stream()), address_of(last));
  EXPECT(allocate_on(last) != block);
  held.let_go();
  OK(cuCtxSynchronize());
  await_pending_frees();
  EXPECT_EQ(allocate(32 * kMiB), block);
  EXPECT_EQ(sim_calls("cuMemAllocAsync"), 0);
}

SCENARIO(streams_are_ordered_while_another_thread_polls) {
  const HeldStream held;
  held.hold();
  const std::jthread poller([](const std::stop_token& stop) {
    use_primary_context();
    for (CUstream idle = create_stream(); !stop.stop_requested();) OK(cuStreamSynchronize(idle));
  });
  CUstream from = held.stream;
  CUstream to = create_stream();
  const CUdeviceptr block = allocate_on(from);
  for (int turn = 0; turn < 300; ++turn, std::swap(from, to)) {
    OK(cuMemFreeAsync(block, from));
    order(from, to);
    EXPECT_EQ(allocate_on(to), block);
  }
  held.let_go();
}

SCENARIO(default_streams_are_told_apart) {
  const HeldStream held(CU_STREAM_PER_THREAD);
  held.hold();
  const CUdeviceptr block = allocate_on(CU_STREAM_PER_THREAD);
  decltype(&cuMemFreeAsync) free_per_thread = nullptr;
  OK(cuGetProcAddress("cuMemFreeAsync", reinterpret_cast<void**>(&free_per_thread), 13000,
                      CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, nullptr));
  OK(free_per_thread(block, nullptr));
  EXPECT(allocate_on(nullptr) != block);
  in_thread([&] { EXPECT(allocate_on(CU_STREAM_PER_THREAD) != block); }).join();
  EXPECT_EQ(allocate_on(CU_STREAM_PER_THREAD), block);
  held.let_go();
}

SCENARIO(some_async_calls_stay_with_the_driver) {
  CUstream stream = create_stream();
  CUdeviceptr block = 0;
  CUgraph graph = nullptr;
  OK(cuMemAllocFromPoolAsync(&block, kMiB, reinterpret_cast<CUmemoryPool>(&block), stream));
  EXPECT_EQ(sim_calls("cuMemAllocFromPoolAsync"), 1);
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  allocate_on(stream);
  OK(cuStreamEndCapture(stream, &graph));
  EXPECT_EQ(sim_calls("cuMemAllocAsync"), 1);

  const HeldStream held;
  block = allocate_on(stream);
  held.hold();
  OK(cuMemFree(block));
  held.let_go();
}

SCENARIO(stream_free_in_another_context) {
  const CUdeviceptr block = allocate(32 * kMiB);
  create_context(1);
  const HeldStream held;
  held.hold();
  OK(cuMemFreeAsync(block, held.stream));
  use_primary_context(0);
  EXPECT(allocate(32 * kMiB) != block);
  held.let_go();
  OK(cuStreamSynchronize(held.stream));
  EXPECT_EQ(allocate(32 * kMiB), block);
}

SCENARIO(huge_pages_look_pinned) {
  const CUdeviceptr block = allocate(64 * kMiB, Memory::pinned);
  EXPECT_EQ(pinnings(), 1);
  pointer_to(block)[64 * kMiB - 1] = 1;
  EXPECT_EQ(cuMemHostUnregister(pointer_to(block)), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemHostRegister(pointer_to(block), kMiB, 0), CUDA_ERROR_INVALID_VALUE);
  OK(release(block, Memory::pinned));
  OK(API(cupool_empty_cache)(nullptr));
  EXPECT_EQ(cuMemGetAddressRange(nullptr, nullptr, block), CUDA_ERROR_NOT_FOUND);
}
