#include <algorithm>
#include <cstring>

#include "tests/scenarios/scenario.h"

namespace {

constexpr Memory kManaged = Memory::managed;

long managed_calls() { return sim_calls("cuMemAllocManaged"); }

void expect_no_pooling() {
  const long before = managed_calls();
  const std::size_t used = sim_used(0);
  for (int round = 0; round < 5; ++round) cache(4 * kMiB, kManaged);
  EXPECT_EQ(managed_calls() - before, 5);
  EXPECT(sim_used(0) <= used);
}

// Each step allocates a block, uses it and frees it.
template <typename Use>
std::uint64_t hits_in(int steps, std::size_t bytes, const Use& use) {
  const std::uint64_t before = stats_of(kManaged).hits;
  for (int step = 0; step < steps; ++step) {
    const CUdeviceptr block = allocate(bytes, kManaged);
    use(block, bytes);
    OK(cuMemFree(block));
  }
  return stats_of(kManaged).hits - before;
}

void on_host(CUdeviceptr block, std::size_t bytes) {
  std::memset(pointer_to(block), 1, bytes);
  sim_host_touches(pointer_to(block), bytes);
}

}  // namespace

SCENARIO(managed_temporaries) {
  for (int round = 0; round < 100; ++round) {
    for (const std::size_t bytes : {4 * kKiB, 4 * kMiB, 64 * kMiB}) cache(bytes, kManaged);
  }
  EXPECT(managed_calls() <= 6);
  EXPECT_EQ(stats_of(kManaged).allocations, 300);
  EXPECT_EQ(stats_of().allocations, 0);
  allocate(1000, kManaged);
}

SCENARIO(managed_memory_is_the_drivers_until_the_first_free) {
  for (int block = 0; block < 10; ++block) allocate(kKiB, kManaged);
  EXPECT_EQ(managed_calls(), 10);
  begin_managed_pooling();
  for (int block = 0; block < 10; ++block) allocate(kKiB, kManaged);
  EXPECT_EQ(managed_calls(), 12);
}

SCENARIO(reuse_follows_the_hosts_use_of_each_size) {
  const Kernels kernels;
  const auto on_device = [&](CUdeviceptr block, std::size_t bytes) {
    OK(kernels.toggle(nullptr, block, bytes, 1));
    OK(cuCtxSynchronize());
  };
  const auto as_input = [&](CUdeviceptr block, std::size_t bytes) {
    on_host(block, bytes), on_device(block, bytes);
  };
  const auto as_output = [&](CUdeviceptr block, std::size_t bytes) {
    on_device(block, bytes), on_host(block, bytes);
  };
  const auto with_a_scalar_result = [&](CUdeviceptr block, std::size_t bytes) {
    on_device(block, bytes), on_host(block, 4);
  };

  // The launch does not name the block.
  const CUdeviceptr other = allocate(kKiB);
  const auto as_hidden_input = [&](CUdeviceptr block, std::size_t bytes) {
    on_host(block, bytes);
    on_device(other, kKiB);
    OK(cuMemsetD8(block, 0, bytes));
  };

  const auto as_partly_filled_input = [&](CUdeviceptr block, std::size_t bytes) {
    on_host(block, bytes / 8), on_device(block, bytes);
  };

  const auto as_later_input = [&](CUdeviceptr block, std::size_t bytes) {
    on_device(block, bytes), as_input(block, bytes), as_input(block, bytes);
  };

  begin_managed_pooling();
  for (const std::size_t bytes : {256 * kKiB, kMiB, 4 * kMiB}) {
    hits_in(10, bytes, on_device);
    EXPECT(hits_in(20, bytes, as_hidden_input) <= 1);
    EXPECT(hits_in(20, 4 * bytes, on_device) >= 18);
    hits_in(10, bytes, on_device);
    EXPECT_EQ(hits_in(20, bytes, on_device), 20);
    EXPECT_EQ(hits_in(20, bytes, with_a_scalar_result), 20);
    const long prefetches = sim_calls("cuMemPrefetchAsync_v2");
    EXPECT_EQ(hits_in(20, bytes, as_input), 20);
    EXPECT_EQ(hits_in(20, bytes, as_partly_filled_input), 20);
    EXPECT_EQ(hits_in(20, bytes, as_later_input), 20);
    EXPECT_EQ(sim_calls("cuMemPrefetchAsync_v2") - prefetches, 60);
    for (const std::uint64_t hits : {hits_in(20, bytes, as_output), hits_in(20, bytes, on_host)})
      EXPECT(bytes <= 256 * kKiB ? hits == 20 : hits <= 1);
  }
  EXPECT(hits_in(20, 4 * kKiB, as_hidden_input) >= 19);
}

SCENARIO(blocks_that_no_prefetch_reaches_are_not_reused) {
  constexpr std::size_t kBytes = 256 * kKiB;
  const Kernels kernels;
  CUstream stream = create_stream();
  const CUdeviceptr other = allocate(kKiB);
  const auto hits_with = [&](const auto& launch) {
    return hits_in(20, kBytes, [&](CUdeviceptr block, std::size_t bytes) {
      on_host(block, bytes);
      launch(block);
      OK(cuMemsetD8(block, 0, bytes));
    });
  };
  const auto after_another_allocation = [&](CUdeviceptr /*block*/) {
    // It is too large for the pool, and so adds no hit.
    allocate(66 * kMiB, kManaged);
    OK(kernels.toggle(stream, other, kKiB, 1));
  };
  const auto in_a_capture = [&](CUdeviceptr block) {
    CUgraph graph = nullptr;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(kernels.toggle(stream, block, kBytes, 1));
    OK(cuStreamEndCapture(stream, &graph));
  };
  begin_managed_pooling();
  EXPECT(hits_with(after_another_allocation) <= 1);
  EXPECT_EQ(hits_with(in_a_capture), 0);
}

SCENARIO(small_blocks_of_the_host_are_cleared_there) {
  begin_managed_pooling();
  for (int round = 0; round < 20; ++round) {
    std::array<CUdeviceptr, 8> blocks{};
    for (CUdeviceptr& block : blocks) block = allocate(256 * kKiB, kManaged);
    for (const CUdeviceptr block : blocks) std::memset(pointer_to(block), 1, 256 * kKiB);
    for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
  }
  EXPECT(stats_of(kManaged).hits > 100);
  EXPECT_EQ(sim_calls("cuMemsetD8Async"), 0);
}

SCENARIO(a_large_block_that_the_host_has_used_goes_back) {
  begin_managed_pooling();
  const CUdeviceptr block = allocate(4 * kMiB, kManaged);
  std::memset(pointer_to(block), 1, 4 * kMiB);
  OK(cuMemFree(block));
  EXPECT_EQ(sim_used(0), 0);
}

SCENARIO(managed_memory_is_only_counted) {
  begin_managed_pooling();
  expect_no_pooling();
  EXPECT_EQ(stats_of(kManaged).frees, 6);
}

SCENARIO(managed_memory_is_pooled_only_with_one_context) {
  begin_managed_pooling();
  CUcontext other = create_context();
  OK(cuCtxPopCurrent(nullptr));
  expect_no_pooling();
  OK(cuCtxDestroy(other));
  keep_cached(4 * kMiB, kManaged);
  EXPECT_EQ(stats_of(kManaged).hits, 1);
}

SCENARIO(every_kind_of_second_context_stops_managed_pooling) {
  begin_managed_pooling();
  const auto expect_pooling = [] {
    const std::uint64_t hits = stats_of(kManaged).hits;
    keep_cached(4 * kMiB, kManaged);
    EXPECT(stats_of(kManaged).hits > hits);
  };
  const GreenContext green;
  expect_no_pooling();
  OK(cuGreenCtxDestroy(green.green));
  expect_pooling();

  CUcontext other = create_context();
  OK(reinterpret_cast<CUresult (*)(CUcontext)>(dlsym(RTLD_DEFAULT, "cuCtxDetach"))(other));
  expect_pooling();
}

SCENARIO(a_second_context_strands_no_managed_memory) {
  begin_managed_pooling();
  keep_cached(kGiB, kManaged);
  const HeldStream held;
  held.hold();
  create_context();
  OK(cuCtxPopCurrent(nullptr));
  held.let_go();
  eventually([] {
    cache(kKiB, kManaged);
    return stats_of(kManaged).reserved_bytes == 0;
  });
}

SCENARIO(running_out_waits_for_no_managed_memory) {
  begin_managed_pooling();
  allocate(2 * kGiB);
  cache(4 * kKiB, kManaged);
  const HeldStream held;
  held.hold();
  CUdeviceptr block = 0;
  EXPECT_EQ(cuMemAlloc(&block, 3 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemAllocAsync(&block, 3 * kGiB, create_stream()), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT(held.busy());
  held.let_go();
}

SCENARIO(cached_device_memory_yields_to_managed_memory) {
  begin_managed_pooling();
  keep_cached(3 * kGiB);
  allocate(3 * kGiB, kManaged);
  EXPECT_EQ(stats_of().cached_bytes, 0);
}

SCENARIO(a_free_leaves_a_neighbour_its_advice) {
  begin_managed_pooling();
  const auto is_read_mostly = [](CUdeviceptr block) {
    int value = 0;
    OK(cuMemRangeGetAttribute(&value, sizeof(value), CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, block, 1000));
    return value == 1;
  };
  allocate(64 * kKiB, kManaged);
  for (const bool lower_first : {true, false}) {
    std::array blocks{allocate(1000, kManaged), allocate(1000, kManaged)};
    EXPECT(!is_read_mostly(blocks[0]));
    for (const CUdeviceptr block : blocks)
      OK(cuMemAdvise(block, 1000, CU_MEM_ADVISE_SET_READ_MOSTLY, location_of(0)));
    if (!lower_first) std::swap(blocks[0], blocks[1]);
    OK(cuMemFree(blocks[0]));
    EXPECT(is_read_mostly(blocks[1]));
    OK(cuMemFree(blocks[1]));
  }
  EXPECT(!is_read_mostly(allocate(1000, kManaged)));
}

SCENARIO(a_managed_free_waits) {
  begin_managed_pooling();
  const HeldStream held;
  const CUdeviceptr block = allocate(4 * kKiB, kManaged);
  held.kernels.delay(held.stream, 50ms);
  OK(cuMemFree(block));
  EXPECT(!held.busy());
}

SCENARIO(managed_blocks_are_filled) {
  CUdeviceptr block = allocate(3 * kMiB, kManaged);
  std::memset(pointer_to(block), 7, 3 * kMiB);
  OK(cuMemFree(block));
  block = allocate(3 * kMiB, kManaged);
  EXPECT_EQ(std::count(pointer_to(block), pointer_to(block + 3 * kMiB), '\xff'), 3 * kMiB);
}

SCENARIO(hinted_managed_blocks_are_reused) {
  begin_managed_pooling();
  CUstream stream = create_stream();
  for (int round = 0; round < 20; ++round) {
    const CUdeviceptr block = allocate(4 * kMiB, kManaged);
    OK(cuMemAdvise(block, kMiB, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, location_of(0)));
    OK(cuMemPrefetchAsync(block, kMiB, location_of(0), 0, stream));
    OK(cuStreamAttachMemAsync(stream, block, 0, CU_MEM_ATTACH_SINGLE));
    OK(cuMemFree(block));
  }
  EXPECT_EQ(managed_calls(), 2);
  EXPECT_EQ(sim_calls("attached"), 0);
}

SCENARIO(discarded_managed_blocks_go_back) {
  begin_managed_pooling();
  for (int round = 0; round < 5; ++round) {
    std::size_t bytes = 4 * kMiB;
    CUdeviceptr block = allocate(bytes, kManaged);
    OK(cuMemDiscardBatchAsync(&block, &bytes, 1, 0, create_stream()));
    OK(cuMemFree(block));
    EXPECT_EQ(sim_used(0), 0);
  }
}

SCENARIO(a_managed_peak_goes_back_at_once) {
  begin_managed_pooling();
  cache(kGiB, kManaged);
  EXPECT_EQ(sim_used(0), 0);
}

SCENARIO(cached_managed_memory_yields_to_device_memory) {
  begin_managed_pooling();
  for (const bool pooled : {true, false}) {
    keep_cached(kGiB, kManaged);
    EXPECT_EQ(stats_of(kManaged).cached_bytes, kGiB);
    CUdeviceptr block = 0;
    OK(pooled ? cuMemAlloc(&block, 3500 * kMiB) : cuMemAllocAsync(&block, 3500 * kMiB, nullptr));
    OK(cuMemFree(block));
    OK(API(cupool_empty_cache)(nullptr));
  }
}

SCENARIO(cached_managed_memory_reads_as_free) {
  begin_managed_pooling();
  keep_cached(kGiB, kManaged);
  std::size_t free_bytes = 0;
  eventually([&] { return cuMemGetInfo(&free_bytes, nullptr) == CUDA_SUCCESS && free_bytes == 4 * kGiB; });
}

SCENARIO(nothing_is_cached_beside_oversubscribed_managed_memory) {
  begin_managed_pooling();
  keep_cached(512 * kMiB, kManaged);
  std::vector<CUdeviceptr> live(5);
  for (CUdeviceptr& block : live) block = allocate(kGiB, kManaged);
  for (const std::size_t bytes : {4 * kKiB, 4 * kMiB, 512 * kMiB}) cache(bytes, kManaged);
  EXPECT_EQ(sim_used(0), 5 * kGiB);

  for (const CUdeviceptr block : live) OK(cuMemFree(block));
  keep_cached(64 * kMiB, kManaged);
  EXPECT(stats_of(kManaged).cached_bytes != 0);
  // More than the device has.
  cache(5 * kGiB, kManaged);
}

SCENARIO(the_managed_cache_shrinks_when_the_device_fills) {
  begin_managed_pooling();
  keep_cached(kGiB, kManaged);
  allocate(2900 * kMiB);
  eventually([] { return stats_of(kManaged).cached_bytes == 0; });
}

SCENARIO(managed_cache_limit_of_40m) {
  begin_managed_pooling();
  cache(64 * kMiB, kManaged);
  EXPECT_EQ(sim_used(0), 0);
  keep_cached(32 * kMiB, kManaged);
  EXPECT_EQ(sim_used(0), 32 * kMiB);
}

SCENARIO(idle_managed_memory_goes_back) {
  begin_managed_pooling();
  keep_cached(4 * kMiB, kManaged);
  eventually([] { return sim_used(0) == 0; });
}

SCENARIO(every_way_to_get_memory) {
  const CUdeviceptr block = allocate(4 * kMiB);
  for (int round = 0; round < 100; ++round) cache(1000);
  cache(2000, Memory::pinned);
  cache(3000, kManaged);
  allocate_free_and_synchronize(4000, nullptr);

  const CUDA_ARRAY_DESCRIPTOR shape{
      .Width = 10, .Height = 20, .Format = CU_AD_FORMAT_FLOAT, .NumChannels = 2};
  CUarray array = nullptr;
  OK(cuArrayCreate(&array, &shape));
  OK(cuArrayDestroy(array));
  CUmemGenericAllocationHandle handle = 0;
  OK(cuMemCreate(&handle, 6 * kMiB, nullptr, 0));
  OK(cuMemRelease(handle));

  std::vector<char> pageable(4 * kMiB);
  OK(cuMemcpyHtoD(block, pageable.data(), 4 * kMiB));
  OK(cuMemcpyDtoH(pageable.data(), block, kMiB));
  OK(cuMemHostRegister(pageable.data(), 4 * kMiB, 0));
  OK(cuMemcpyHtoD(block, pageable.data(), 4 * kMiB));
  OK(cuMemHostUnregister(pageable.data()));
}

SCENARIO(hinted_managed_blocks_on_the_host_end_pooling) {
  constexpr std::size_t kBytes = 4 * kMiB;
  const bool read_mostly = std::getenv("READ_MOSTLY") != nullptr;
  for (int round = 0; round < 100; ++round) {
    const CUdeviceptr block = allocate(kBytes, Memory::managed);
    std::memset(pointer_to(block), 1, kBytes);
    OK(read_mostly ? cuMemAdvise(block, kBytes, CU_MEM_ADVISE_SET_READ_MOSTLY, location_of(0))
                   : cuMemPrefetchAsync(block, kBytes, location_of(CU_DEVICE_CPU), 0, nullptr));
    OK(cuMemFree(block));
  }
  EXPECT(sim_calls("cuMemAllocManaged") > 75);
}
