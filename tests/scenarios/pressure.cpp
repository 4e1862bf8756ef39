// Limits, running out, and giving memory back. The device has 4 GiB.
#include <random>

#include "tests/scenarios/scenario.h"

namespace {

CUresult try_device(std::size_t bytes) {
  CUdeviceptr block = 0;
  return cuMemAlloc(&block, bytes);
}

void fill_the_cache() {
  std::vector<CUdeviceptr> blocks(reported_free() / (2 * kMiB));
  for (int round = 0; round < 2; ++round) {
    for (CUdeviceptr& block : blocks) block = allocate(2 * kMiB);
    for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
  }
  EXPECT_EQ(sim_used(0), 4 * kGiB);
}

}  // namespace

SCENARIO(cache_never_causes_a_failure) {
  fill_the_cache();
  EXPECT_EQ(reported_free(), 4 * kGiB);
  cache(4 * kGiB);
  fill_the_cache();
  CUmodule module = nullptr;
  OK(cuModuleLoadData(&module, kTestKernels));

  fill_the_cache();
  CUfunction kernel = nullptr;
  std::uint64_t nanoseconds = 0;
  void* arguments = &nanoseconds;
  OK(cuModuleGetFunction(&kernel, module, "delay"));
  OK(cuLaunchKernel(kernel, 100, 1, 1, 1, 1, 1, 0, nullptr, &arguments, nullptr));

  fill_the_cache();
  CUdeviceptr ordered = 0;
  OK(cuMemAllocAsync(&ordered, kGiB, nullptr));
  OK(cuMemFree(ordered));

  fill_the_cache();
  create_context();
  allocate(3 * kGiB);
}

SCENARIO(real_out_of_memory) {
  allocate(3 * kGiB);
  for (int round = 0; round < 20; ++round) EXPECT_EQ(try_device(2 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  allocate(kGiB);
}

SCENARIO(probe_then_out_of_memory) {
  EXPECT_EQ(try_device(1024 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  real_out_of_memory();
}

SCENARIO(limit_of_64m) {
  for (const Memory kind : kBothKinds) {
    cache(40 * kMiB, kind);
    allocate(60 * kMiB, kind);
    CUdeviceptr refused = 0;
    for (int round = 0; round < 3; ++round)
      EXPECT_EQ(try_allocate(kind, 6 * kMiB, refused), CUDA_ERROR_OUT_OF_MEMORY);
    if (kind == Memory::device) EXPECT_EQ(reported_free(), 4 * kMiB);
    allocate(4 * kMiB, kind);
  }
  use_primary_context(1);
  allocate(64 * kMiB);
}

// Eight threads of at most 8 MiB each always fit in 64 MiB, so none may be refused.
SCENARIO(threads_race_at_the_limit) {
  in_threads(8, [](int number) {
    std::minstd_rand random(static_cast<unsigned>(number) + 1);
    for (int round = 0; round < 300; ++round) {
      const CUdeviceptr block = allocate(2 * kMiB * (1 + random() % 4));
      EXPECT(sim_used(0) <= 64 * kMiB);
      OK(cuMemFree(block));
    }
  });
}

SCENARIO(threads_exceed_the_limit) {
  std::atomic<int> granted = 0;
  in_threads(8, [&](int) {
    while (try_device(2 * kMiB) == CUDA_SUCCESS) ++granted;
  });
  EXPECT_EQ(granted, 32);
  EXPECT_EQ(sim_used(0), 64 * kMiB);
}

SCENARIO(cache_limit_of_40m) {
  for (const Memory kind : kBothKinds) {
    for (int round = 0; round < 2; ++round) {
      const std::array blocks{allocate(32 * kMiB, kind), allocate(32 * kMiB, kind),
                              allocate(32 * kMiB, kind)};
      for (const CUdeviceptr block : blocks) OK(release(block, kind));
    }
    eventually([&] { return sim_used(kind == Memory::device ? 0 : -1) == 32 * kMiB; });
  }
}

SCENARIO(pinned_memory_is_not_rounded_up) {
  allocate(2089 * kMiB + 1, Memory::pinned);
  EXPECT_EQ(sim_used(-1), 2089 * kMiB + 4 * kKiB);
}

// On a device that needs a real free for it.
SCENARIO(idle_memory_goes_back) {
  const HeldStream held;
  const CUdeviceptr kept = allocate(64 * kMiB);
  cache(64 * kMiB);
  eventually([] { return sim_used(0) == 64 * kMiB; });

  // Neither beside a kernel that waits for the host, nor during a capture.
  OK(cuMemFree(kept));
  held.hold();
  const std::size_t before = sim_used(0);
  sleep_ms(400);
  EXPECT_EQ(sim_used(0), before);
  CUstream capturing = create_stream();
  OK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  held.let_go();
  sleep_ms(400);
  CUgraph graph = nullptr;
  OK(cuStreamEndCapture(capturing, &graph));
  eventually([] { return sim_used(0) == 0; });
}

SCENARIO(preallocated_memory) {
  for (int block = 0; block < 64; ++block) allocate(4 * kKiB);
  std::array<CUdeviceptr, 8> blocks{};
  for (CUdeviceptr& block : blocks) block = allocate(16 * kMiB);
  for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
  cache(kMiB, Memory::pinned);
  EXPECT_EQ(stats_of().misses + stats_of(Memory::pinned).misses, 0);
  const std::size_t held = sim_used(0);
  sleep_ms(300);
  EXPECT_EQ(sim_used(0), held);
}

SCENARIO(preallocation_yields_to_need) {
  cache(kKiB);
  EXPECT(sim_used(0) >= 2 * kGiB);
  allocate(4 * kGiB);
}

// The cache is over its bound at each allocation, and giving it back would wait for the kernel.
SCENARIO(kernel_waits_for_an_allocation) {
  const HeldStream held;
  const CUdeviceptr other = allocate(kKiB);
  keep_cached(500 * kMiB);
  held.hold();
  std::thread blocked = in_thread([&] { OK(cuMemFree(other)); });
  allocate(900 * kMiB);
  held.let_go();
  blocked.join();
  eventually([] { return sim_used(0) < 1000 * kMiB; });
}

// One thread keeps launching kernels that wait for the other, whose allocations keep releasing segments.
SCENARIO(release_races_with_launches) {
  const HeldStream held;
  std::atomic<int> launched = 0;
  std::atomic<int> allocated = 0;
  std::thread launcher = in_thread([&] {
    for (int round = 1; round <= 100; ++round) {
      std::this_thread::sleep_for(std::chrono::microseconds(round * 7 % 150));
      held.hold();
      launched = round;
      while (allocated != round) std::this_thread::yield();
    }
  });
  CUdeviceptr block = 0;
  for (int round = 1; round <= 100; ++round) {
    block = allocate((100 + 30 * static_cast<std::size_t>(round)) * kMiB / 2);
    while (launched != round) std::this_thread::yield();
    held.let_go();
    OK(cuMemFree(block));
    allocated = round;
  }
  launcher.join();
}

// The allocation must wait for the kernel to evict, and must not keep the other thread from ending it.
SCENARIO(eviction_blocks_no_other_thread) {
  const HeldStream held;
  cache(40 * kMiB);
  held.hold();
  std::thread other = in_thread([&] {
    sleep_ms(100);
    held.kernels.delay(create_stream(), 0ns);
    held.let_go();
  });
  allocate(60 * kMiB);
  other.join();
}

SCENARIO(threads_share_one_eviction) {
  for (int round = 0; round < 5; ++round) {
    fill_the_cache();
    in_threads(4, [](int) { const Kernels loaded; });
  }
}

SCENARIO(allocation_waits_for_a_free_under_way) {
  const HeldStream held;
  const CUdeviceptr block = allocate(3 * kGiB);
  held.hold();
  std::thread freeing = in_thread([&] { OK(cuMemFree(block)); });
  eventually([] { return sim_calls("cuEventSynchronize") != 0; });
  std::thread ending([&] {
    sleep_ms(100);
    held.let_go();
  });
  allocate(3 * kGiB);
  freeing.join();
  ending.join();
}

// On a device of 256 MiB. Memory that waits to be cleared must serve without a clear that waits for the
// kernel.
SCENARIO(a_full_device_beside_a_kernel_that_fills_the_gpu) {
  const HeldStream held;
  CUstream stream = create_stream();
  const auto beside_the_kernel = [&](std::size_t count, std::size_t bytes) {
    held.flag.set(0);
    held.kernels.hog(held.stream, held.flag.address());
    CUdeviceptr ordered = 0;
    OK(cuMemAllocAsync(&ordered, 4 * kKiB, stream));
    std::vector<CUdeviceptr> blocks(count);
    for (CUdeviceptr& block : blocks) EXPECT_EQ(*pointer_to(block = allocate(bytes)), 0);
    EXPECT(held.busy());
    held.let_go();
    for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
    OK(cuMemFreeAsync(ordered, stream));
    OK(cuCtxSynchronize());
  };
  for (int round = 0; round < 4; ++round) allocate_free_and_synchronize(150 * kMiB, stream);
  beside_the_kernel(1, 150 * kMiB);
  OK(cuMemFreeAsync(allocate(150 * kMiB), stream));
  OK(cuStreamSynchronize(stream));
  beside_the_kernel(1, 150 * kMiB);
  std::array<CUdeviceptr, 12> halves{};
  for (CUdeviceptr& block : halves) OK(cuMemsetD8(block = allocate(kMiB), 7, kMiB));
  for (std::size_t at = 0; at < halves.size(); at += 2) OK(cuMemFree(halves.at(at)));
  beside_the_kernel(216, kMiB);
}
