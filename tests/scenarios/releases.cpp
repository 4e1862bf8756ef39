// Giving memory back without stalling the program. The device has 4 GiB.
#include "tests/scenarios/scenario.h"
#include "tests/support/unhooked.h"

namespace {

// Another thread that keeps work queued until it is destroyed.
class Launcher {
 public:
  Launcher() {
    thread_ = in_thread([this] {
      for (CUstream stream = create_stream(); !done_; ++launches_) {
        kernels_.delay(stream, 100us);
        std::this_thread::sleep_for(100us);
      }
    });
    eventually([this] { return launches_ != 0; });
  }
  ~Launcher() {
    done_ = true;
    thread_.join();
  }

 private:
  Kernels kernels_;
  std::atomic<bool> done_ = false;
  std::atomic<long> launches_ = 0;
  std::thread thread_;
};

}  // namespace

SCENARIO(device_memory_goes_back_beside_a_waiting_kernel) {
  const HeldStream held;
  keep_cached(2500 * kMiB);
  held.hold();
  allocate(2600 * kMiB);
  EXPECT_EQ(sim_used(0), 2600 * kMiB);
  held.let_go();
}

SCENARIO(device_memory_goes_back_on_request_and_when_idle) {
  const HeldStream held;
  const bool on_request = std::getenv("CUPOOL_IDLE_RELEASE") == nullptr;
  keep_cached(kGiB);
  held.hold();
  CUstream capturing = create_stream();
  OK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  if (on_request) OK(API(cupool_empty_cache)(nullptr));
  eventually([] { return sim_used(0) == 0; });
  CUgraph graph = nullptr;
  OK(cuStreamEndCapture(capturing, &graph));
  EXPECT(held.busy());
  held.let_go();
}

SCENARIO(hopeless_calls_fail_beside_a_waiting_kernel) {
  const HeldStream held;
  allocate(3 * kGiB);
  cache(64 * kMiB);
  keep_cached(16 * kMiB, Memory::pinned);
  held.hold();
  CUdeviceptr block = 0;
  EXPECT_EQ(cuMemAlloc(&block, 2 * kGiB), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(cuMemAllocAsync(&block, 2 * kGiB, create_stream()), CUDA_ERROR_OUT_OF_MEMORY);
  held.let_go();
}

SCENARIO(a_growing_buffer_on_a_busy_gpu) {
  const Launcher launcher;
  for (const Memory kind : kBothKinds) {
    const int device = kind == Memory::device ? 0 : -1;
    // Pinned memory is real even on the simulated driver, so there is less of it.
    const std::size_t first = (kind == Memory::device ? 256 : 24) * kMiB;
    for (std::size_t bytes = first; bytes < 12 * first; bytes += bytes / 10) {
      const CUdeviceptr buffer = allocate(bytes, kind);
      // The last buffer may be small enough to be cached, and cannot go back beside the launches.
      const std::size_t cached = kind == Memory::pinned                   ? 64 * kMiB
                                 : std::getenv("SIM_NO_POOLS") != nullptr ? 4 * kGiB / 20
                                                                          : 0;
      EXPECT(sim_used(device) < bytes + bytes / 8 + cached);
      OK(release(buffer, kind));
    }
    // By default these blocks are the driver's, since no size comes twice.
    if (kind == Memory::device && std::getenv("CUPOOL_CACHE_LIMIT") != nullptr)
      EXPECT(real_frees() <= kLayoutProbes);
  }
}

SCENARIO(a_pinned_release_is_the_wait_of_its_free) {
  const HeldStream held;
  const CUdeviceptr block = allocate(512 * kMiB, Memory::pinned);
  held.kernels.delay(held.stream, 20ms);
  OK(release(block, Memory::pinned));
  EXPECT(!held.busy());
  EXPECT_EQ(unpinnings(), 1);
  EXPECT_EQ(sim_own_calls("cuCtxRecordEvent"), 0);
}

SCENARIO(idle_pinned_memory_waits_for_a_pause_in_launches) {
  {
    const Launcher launcher;
    keep_cached(16 * kMiB, Memory::pinned);
    sleep_ms(300);
    EXPECT_EQ(sim_used(-1), 16 * kMiB);
  }
  eventually([] { return sim_used(-1) == 0; });
}

// Such a driver can show that the GPU is idle only by a wait for the whole context.
SCENARIO(an_old_driver_gets_idle_memory_back_once_its_work_is_known_to_be_done) {
  const HeldStream held;
  const auto pinned_before = sim_used(-1);
  keep_cached(16 * kMiB, Memory::pinned);
  eventually([&] { return sim_used(-1) == pinned_before; });
  keep_cached(16 * kMiB, Memory::pinned);
  held.hold();
  sleep_ms(1600);
  // A release would now be waiting for the kernel, and this call for the release.
  held.kernels.spin(held.stream, held.flag.address());
  held.let_go();
  OK(cuCtxSynchronize());
  eventually([&] { return sim_used(-1) == pinned_before; });
}

SCENARIO(an_old_driver_is_not_taken_for_idle_beside_work_that_passed_no_hook) {
  const HeldStream held;
  const auto pinned_before = sim_used(-1);
  keep_cached(16 * kMiB, Memory::pinned);
  held.flag.set(0);
  held.kernels.spin_through(held.stream, held.flag.address(),
                            unhooked<decltype(cuLaunchKernel)>("cuLaunchKernel"));
  sleep_ms(1600);
  held.kernels.delay(held.stream, {});
  held.let_go();
  OK(cuCtxSynchronize());
  eventually([&] { return sim_used(-1) == pinned_before; });
}

SCENARIO(an_old_driver_ends_a_context_beside_work_that_passed_no_hook) {
  const HeldStream held;
  const GreenContext green;
  keep_cached(16 * kMiB, Memory::pinned);
  held.flag.set(0);
  held.kernels.spin_through(held.stream, held.flag.address(),
                            unhooked<decltype(cuLaunchKernel)>("cuLaunchKernel"));
  sleep_ms(800);
  OK(cuGreenCtxDestroy(green.green));
  EXPECT(held.busy());
  held.let_go();
}

SCENARIO(a_release_behind_a_fence_blocks_no_one) {
  const HeldStream held;
  const CUdeviceptr peak = allocate(2 * kGiB);
  held.hold();
  OK(cuMemFree(peak));
  allocate(kGiB);
  std::size_t available = 0;
  OK(cuMemGetInfo(&available, nullptr));
  EXPECT_EQ(available, 3 * kGiB);
  held.let_go();
  allocate(2500 * kMiB);
}

SCENARIO(early_primary_release_leaves_other_contexts_open) {
  OK(cuInit(0));
  create_context();
  const HeldStream held;
  const CUdeviceptr block = allocate(kKiB);
  keep_cached(16 * kMiB, Memory::pinned);
  held.hold();
  const long waits = sim_calls("cuEventSynchronize");
  std::thread waiting = in_thread([] { allocate(60 * kMiB, Memory::pinned); });
  eventually([&] { return sim_calls("cuEventSynchronize") > waits; });
  CUcontext primary = nullptr;
  OK(cuDevicePrimaryCtxRetain(&primary, 0));
  OK(cuDevicePrimaryCtxRelease(0));
  held.let_go();
  waiting.join();
  OK(cuMemFree(block));
}

SCENARIO(a_call_waits_for_a_free_that_ends_in_a_callback) {
  const CUdeviceptr block = allocate(3 * kGiB);
  create_context(1);
  const HeldStream held;
  held.hold();
  OK(cuMemFreeAsync(block, held.stream));
  use_primary_context(0);
  std::size_t available = 0;
  OK(cuMemGetInfo(&available, nullptr));
  EXPECT_EQ(available, 4 * kGiB);
  std::thread ending([&] {
    eventually([] { return sim_calls("cuMemAllocAsync") != 0; });
    held.let_go();
    OK(cuStreamSynchronize(held.stream));
  });
  CUdeviceptr other = 0;
  OK(cuMemAllocAsync(&other, 3 * kGiB, nullptr));
  ending.join();
}

// Prints the result of asking for this many MiB, by an allocation or by another call.
SCENARIO(ask_for_memory) {
  const std::size_t bytes = std::stoul(std::getenv("WANTED_MIB")) * kMiB;
  CUdeviceptr block = 0;
  const CUresult result = std::getenv("BY_STREAM") != nullptr ? cuMemAllocAsync(&block, bytes, nullptr)
                                                              : cuMemAlloc(&block, bytes);
  std::printf("%d\n", result);
  if (result == CUDA_SUCCESS) OK(cuMemFree(block));
}

SCENARIO(an_idle_release_makes_no_stream) {
  cache(4 * kMiB);
  eventually([] { return sim_used(0) == 0; });
  EXPECT_EQ(sim_calls("cuMemFreeAsync"), 1);
  EXPECT_EQ(sim_calls("cuStreamCreate"), sim_own_calls("cuStreamCreate"));
}

SCENARIO(a_pinned_free_waits) {
  const Kernels kernels;
  CUstream stream = create_stream();
  const CUdeviceptr block = allocate(16 * kMiB, Memory::pinned);
  kernels.delay(stream, 50ms);
  OK(release(block, Memory::pinned));
  OK(cuStreamQuery(stream));
}
