// Reuse, misuse, contents and the C API.
#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/scenarios/scenario.h"

SCENARIO(ten_pairs_and_a_leak) {
  for (int round = 0; round < 10; ++round) {
    cache(16 * kMiB);
    cache(4 * kKiB, Memory::pinned);
  }
  allocate(1000);
}

SCENARIO(hits_reach_no_driver) {
  ten_pairs_and_a_leak();
  EXPECT_EQ(sim_calls("cuMemAlloc_v2"), 2 + kLayoutProbes);
  EXPECT_EQ(pinnings(), 1);
  EXPECT_EQ(real_frees(), kLayoutProbes);
}

SCENARIO(everything_reaches_the_driver) {
  ten_pairs_and_a_leak();
  EXPECT_EQ(sim_calls("cuMemAlloc_v2"), 11);
  EXPECT_EQ(sim_calls("cuMemFree_v2"), 10);
  EXPECT_EQ(sim_calls("cuMemAllocHost_v2"), 10);
  EXPECT_EQ(sim_calls("verdict"), 0);
}

SCENARIO(misuse) {
  const CUdeviceptr first = allocate(4 * kKiB);
  const CUdeviceptr second = allocate(4 * kKiB);
  OK(cuMemFree(first));
  EXPECT_EQ(cuMemFree(first), CUDA_ERROR_INVALID_VALUE);
  for (int round = 0; round < 2; ++round) EXPECT_EQ(cuMemFree(second + 512), CUDA_ERROR_INVALID_VALUE);
  for (int round = 0; round < 3; ++round)
    EXPECT_EQ(release(second, Memory::pinned), CUDA_ERROR_INVALID_VALUE);
  OK(cuMemsetD8(second, 1, 4 * kKiB));
  OK(cuMemFree(second));
  CUdeviceptr foreign = 0;
  OK(cuMemAllocAsync(&foreign, 8 * kMiB, nullptr));
  OK(cuMemFree(foreign));
  OK(cuMemPoolTrimTo(default_pool(), 0));
  EXPECT_EQ(sim_used(0), 2 * kMiB);
}

SCENARIO(misaligned_memory_is_not_carved) {
  for (int round = 0; round < 3; ++round) {
    const std::array blocks{allocate(4 * kKiB), allocate(3 * kMiB)};
    for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
  }
  EXPECT_EQ(sim_used(0), 0);
}

SCENARIO(contents) {
  const auto wanted = static_cast<char>(std::stoi(std::getenv("WANTED_BYTE")));
  for (const Memory kind : kBothKinds) {
    for (const std::size_t bytes : {1000UL, 3 * kMiB}) {
      CUdeviceptr block = allocate(bytes, kind);
      std::memset(pointer_to(block), 7, bytes);
      OK(release(block, kind));
      block = allocate(bytes, kind);
      EXPECT_EQ(std::count(pointer_to(block), pointer_to(block) + bytes, wanted), bytes);
    }
  }
}

SCENARIO(each_small_pinned_block_has_the_flags_asked_for) {
  for (const unsigned asked : {0U, 1U, 0U, 3U, 4U, 5U}) {
    void* block = nullptr;
    unsigned seen = 0;
    OK(cuMemHostAlloc(&block, 4 * kKiB, asked));
    OK(cuMemHostGetFlags(&seen, block));
    EXPECT_EQ(seen, asked | CU_MEMHOSTALLOC_DEVICEMAP);
  }
}

SCENARIO(c_api) {
  const CUdeviceptr block = allocate(1000);
  cache(64 * kMiB);
  cache(kKiB, Memory::pinned);
  const cupool_stats stats = stats_of();
  EXPECT_EQ(stats.allocated_bytes, 1000);
  EXPECT_EQ(stats.reserved_bytes, 66 * kMiB);
  EXPECT_EQ(stats.cached_bytes, 64 * kMiB);
  EXPECT_EQ(stats.allocations, 2);
  EXPECT_EQ(stats_of(Memory::device, 1).allocations, 0);

  cupool_stats older{};
  older.reserved_bytes = 5;
  OK(API(cupool_get_stats)(CUPOOL_DEVICE, 0, &older, sizeof(older.allocated_bytes)));
  EXPECT(older.allocated_bytes == 1000 && older.reserved_bytes == 5);
  EXPECT_EQ(API(cupool_get_stats)(9, 0, &older, sizeof(older)), CUPOOL_INVALID_ARGUMENT);

  std::uint64_t released = 0;
  OK(API(cupool_empty_cache)(&released));
  EXPECT_EQ(released, 66 * kMiB);
  OK(cuMemFree(block));
  OK(API(cupool_check)());
  OK(API(cupool_write_report)("asked-%%.json"));
  EXPECT_EQ(API(cupool_write_report)("no/such/folder.json"), CUPOOL_FAILED);
}

SCENARIO(every_block_can_be_exported) {
  allocate(4 * kMiB);
  CUipcMemHandle handle{};
  for (const std::size_t bytes : {4 * kMiB, 3 * kMiB, 4 * kKiB})
    OK(cuIpcGetMemHandle(&handle, allocate(bytes)));
}

SCENARIO(exported_memory_is_never_reused) {
  const CUdeviceptr neighbour = allocate(4 * kMiB);
  const CUdeviceptr exported = allocate(4 * kMiB);
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, exported));
  OK(cuMemFree(exported));
  const long before = sim_calls("cuMemAlloc_v2");
  const CUdeviceptr next = allocate(4 * kMiB);
  // The driver may use the address again, for other memory.
  EXPECT(next != exported || sim_calls("cuMemAlloc_v2") > before);
  OK(cuMemFree(next));
  OK(cuMemFree(neighbour));
  eventually([] { return stats_of().reserved_bytes == 0; });
}

// The call-site tests look for these two by name.
void leak_one_block() { OK(cuMemsetD8(allocate(3 * kMiB), 0, 1)); }

void make_the_peak() {
  std::array<CUdeviceptr, 4> blocks{};
  for (CUdeviceptr& block : blocks) block = allocate(50 * kMiB);
  for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
}

SCENARIO(call_sites) {
  make_the_peak();
  leak_one_block();
  cache(kKiB);
}

SCENARIO(many_live_blocks) {
  std::vector<CUdeviceptr> blocks(200'000);
  for (CUdeviceptr& block : blocks) block = allocate(2000);
  for (std::size_t at = 0; at < blocks.size(); at += 2) OK(cuMemFree(blocks[at]));
}

SCENARIO(dma_buf_spans_only_live_blocks) {
  const std::array blocks{allocate(4 * kMiB), allocate(4 * kMiB)};
  const auto export_range = [&](std::size_t size) {
    int descriptor = -1;
    return cuMemGetHandleForAddressRange(&descriptor, blocks[0], size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
                                         0);
  };
  EXPECT_EQ(export_range(10 * kMiB), CUDA_ERROR_INVALID_VALUE);
  OK(export_range(8 * kMiB));
  OK(cuMemFree(blocks[1]));
  EXPECT(allocate(4 * kMiB) != blocks[1]);
}

// Only a synchronization makes the driver print what a kernel has printed.
SCENARIO(a_free_synchronizes_once_after_a_launch) {
  Kernels().delay(nullptr, 0ns);
  for (int round = 0; round < 5; ++round) cache(kKiB);
  EXPECT_EQ(sim_own_calls("cuEventSynchronize"), 1);
}

// A network card may write to the block after its free.
SCENARIO(memory_registered_for_rdma_is_never_reused) {
  keep_cached(4 * kMiB);
  const CUdeviceptr block = allocate(4 * kMiB);
  const unsigned on = 1;
  OK(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, block));
  OK(cuMemFree(block));
  const auto misses = stats_of().misses;
  allocate(4 * kMiB);
  EXPECT_EQ(stats_of().misses, misses + 1);
}

SCENARIO(many_small_misaligned_blocks_fit) {
  for (int count = 0; count < 10'000; ++count) allocate(4 * kKiB);
  EXPECT(sim_used(0) <= 44 * kMiB);
}

// With SIM_TIME_SLICE_US. Each clear would hold up the next free for a whole slice.
SCENARIO(clearing_pauses_on_a_shared_card) {
  for (const Memory kind : {Memory::device, Memory::managed, Memory::pinned}) {
    for (const std::size_t size : {8 * kMiB, kMiB}) {
      for (int round = 0; round < 40; ++round) {
        const CUdeviceptr block = allocate(size, kind);
        // The simulated GPU's memory is the host's, so this writes it without queueing work.
        EXPECT_EQ(std::exchange(pointer_to(block)[size - 1], 1), 0);
        OK(release(block, kind));
      }
    }
  }
  EXPECT(sim_calls("cuMemsetD8Async") <= 10);
}

// With SIM_TIME_SLICE_US, CUPOOL_ASYNC=on and a device of 256 MiB.
SCENARIO(a_pause_in_clearing_leaves_stream_order_alone) {
  for (int round = 0; round < 4; ++round) cache(8 * kMiB);
  CUstream stream = create_stream();
  for (int round = 0; round < 8; ++round) {
    CUdeviceptr block = 0;
    OK(cuMemAllocAsync(&block, 64 * kMiB, stream));
    OK(cuMemFreeAsync(block, stream));
  }
}

// With SIM_TIME_SLICE_US and two blocks of 8 MiB preallocated.
SCENARIO(preallocated_memory_is_cleared_on_a_shared_card) {
  for (int round = 0; round < 6; ++round) {
    cache(8 * kMiB);
    OK(cuCtxSynchronize());
    cache(8 * kMiB);
  }
  EXPECT(sim_calls("cuMemsetD8Async") >= 10);
}

// Each clear may wait for a kernel of its own, and the next free for all of them.
SCENARIO(a_free_starts_few_clears_beside_another_threads_kernels) {
  const HeldStream held;
  std::vector<CUdeviceptr> blocks(200);
  for (CUdeviceptr& block : blocks) block = allocate(128 * kKiB);
  // No two are neighbours, and the next one fills a batch.
  for (std::size_t run = 0; run < 63; ++run) OK(cuMemFree(blocks.at(2 * run)));
  EXPECT_EQ(sim_calls("cuMemsetD8Async"), 0);
  held.hold();
  const long waits = sim_calls("cuEventSynchronize");
  std::thread launcher = in_thread([&] {
    eventually([&] { return sim_calls("cuEventSynchronize") > waits; });
    held.kernels.delay(held.stream, 1ms);
    held.let_go();
  });
  OK(cuMemFree(blocks.at(150)));
  launcher.join();
  EXPECT_EQ(sim_calls("cuMemsetD8Async"), 2);
  for (const std::size_t last : {160U, 170U}) OK(cuMemFree(blocks.at(last)));
  EXPECT_EQ(sim_calls("cuMemsetD8Async"), 66);
}

// With SIM_TIME_SLICE_US, which stands for the time of a large clear here.
SCENARIO(a_growing_buffer_keeps_no_segment_that_is_being_cleared) {
  for (std::size_t size = 1000 * kMiB; size < 1200 * kMiB; size += 20 * kMiB) {
    const CUdeviceptr block = allocate(size);
    EXPECT(sim_used(0) < size + size / 4);
    OK(cuMemFree(block));
  }
}
