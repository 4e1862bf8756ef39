// cudaMallocAsync with default settings, where the driver's own pool serves it.
#include <atomic>
#include <csignal>

#include "tests/scenarios/scenario.h"

namespace {

// Gives the times that the pool had to grow.
long loop(std::size_t bytes, int steps = 20) {
  const long before = sim_calls("pool growth");
  for (int step = 0; step < steps; ++step) allocate_free_and_synchronize(bytes, nullptr);
  return sim_calls("pool growth") - before;
}

// Another thread that loses its core as it enters a function of the driver's, as on a busy machine.
class StalledThread {
 public:
  // It goes on after `longest`, or when this object ends.
  StalledThread(const char* function, void (*body)(), std::chrono::milliseconds longest = 50ms) {
    has_stalled = false;
    stalled_until = std::chrono::steady_clock::time_point::max();
    std::signal(SIGUSR1, [](int) {
      for (has_stalled = true; is_stalled();) sleep_ms(1);
    });
    thread_ = in_thread([=] {
      sim_raise_in(function, SIGUSR1);
      body();
    });
    eventually([] { return has_stalled.load(); });
    stalled_until = std::chrono::steady_clock::now() + longest;
  }
  ~StalledThread() {
    stalled_until = std::chrono::steady_clock::now();
    thread_.join();
  }
  static bool is_stalled() { return std::chrono::steady_clock::now() < stalled_until.load(); }
  StalledThread(const StalledThread&) = delete;
  StalledThread& operator=(const StalledThread&) = delete;

 private:
  static inline std::atomic<bool> has_stalled = false;
  static inline std::atomic<std::chrono::steady_clock::time_point> stalled_until;
  std::thread thread_;
};

}  // namespace

// A twentieth of the device, in the driver's pieces.
constexpr std::size_t kMostKept = 192 * kMiB;

SCENARIO(the_default_pool_keeps_what_the_allowance_has_room_for) {
  EXPECT_EQ(loop(64 * kMiB), 1);
  EXPECT_EQ(loop(kMostKept), 1);
  loop(kGiB);
  EXPECT_EQ(sim_used(0), kMostKept);
  std::uint64_t released = 0;
  OK(API(cupool_empty_cache)(&released));
  EXPECT_EQ(released, kMostKept);
  keep_cached(128 * kMiB);
  loop(kGiB);
  EXPECT_EQ(sim_used(0), kMostKept);
}

SCENARIO(a_stream_ordered_peak_goes_back_at_once) {
  CUdeviceptr live = 0;
  OK(cuMemAllocAsync(&live, 2 * kGiB, nullptr));
  EXPECT_EQ(loop(128 * kMiB), 1);
  OK(cuMemFreeAsync(live, nullptr));
  OK(cuCtxSynchronize());
  EXPECT_EQ(sim_used(0), kMostKept);
}

SCENARIO(a_query_sees_the_default_pool_empty) {
  for (int step = 0; step < 20; ++step) {
    loop(100 * kMiB, 1);
    EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
  }
}

SCENARIO(queries_read_as_bare_beside_another_threads_trim) {
  const std::size_t all_free = reported_free();
  {
    const StalledThread trimming("cuMemPoolTrimTo", [] { loop(kGiB, 1); });
    EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 0);
  }
  const StalledThread trimming("cuMemPoolTrimTo", [] { loop(kGiB, 1); });
  EXPECT_EQ(reported_free(), all_free);
}

// A later free must not make anyone forget the trim that is owed.
SCENARIO(the_holder_of_the_default_pool_trims_what_is_freed_meanwhile) {
  const auto query = [] { default_pool_figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT); };
  const auto trim = [] { loop(2 * kGiB, 1); };
  for (const auto& [function, body] : {std::pair("cuMemPoolGetAttribute", +query),
                                       {"cuMemPoolTrimTo", +trim},
                                       {"cuMemPoolGetAttribute", +trim}}) {
    CUdeviceptr small = 0;
    CUdeviceptr peak = 0;
    OK(cuMemAllocAsync(&small, kMiB, nullptr));
    OK(cuMemAllocAsync(&peak, kGiB, nullptr));
    {
      const StalledThread holder(function, body);
      OK(cuMemFreeAsync(peak, nullptr));
      OK(cuCtxSynchronize());
      OK(cuMemFreeAsync(small, nullptr));
    }
    EXPECT(sim_used(0) <= kMostKept + 32 * kMiB);
    OK(cuCtxSynchronize());
  }
}

SCENARIO(a_trim_on_one_device_holds_up_no_call_on_another) {
  CUcontext second = use_primary_context(1);
  loop(kMiB, 1);
  use_primary_context(0);
  CUdeviceptr block = 0;
  OK(cuMemAllocAsync(&block, 64 * kMiB, nullptr));
  const StalledThread trimming("cuMemPoolTrimTo", [] { loop(2 * kGiB, 1); }, 20s);
  OK(cuCtxSetCurrent(second));
  loop(kMiB, 2);
  EXPECT(StalledThread::is_stalled());
}

SCENARIO(holes_between_live_blocks_do_not_make_the_default_pool_grow) {
  std::array<CUdeviceptr, 56> large{};
  CUdeviceptr small = 0;
  for (CUdeviceptr& block : large) {
    OK(cuMemAllocAsync(&block, 31 * kMiB, nullptr));
    OK(cuMemAllocAsync(&small, kMiB, nullptr));
  }
  for (const CUdeviceptr block : large) OK(cuMemFreeAsync(block, nullptr));
  OK(cuCtxSynchronize());
  EXPECT_EQ(loop(4 * kKiB), 0);
}

SCENARIO(idle_synchronizations_leave_the_default_pool_alone) {
  loop(64 * kMiB);
  const long before = sim_own_calls("cuMemPoolGetAttribute");
  for (int step = 0; step < 1000; ++step) OK(cuCtxSynchronize());
  EXPECT_EQ(sim_own_calls("cuMemPoolGetAttribute"), before);
}

SCENARIO(the_default_pool_reads_as_bare_before_a_synchronization) {
  CUdeviceptr block = 0;
  OK(cuMemAllocAsync(&block, 64 * kMiB, nullptr));
  OK(cuCtxSynchronize());
  OK(cuMemFree(block));
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT), 64 * kMiB);
}

SCENARIO(the_default_pool_yields_to_other_needs) {
  loop(3 * kGiB);
  cache(2 * kGiB);
  loop(4 * kGiB);
  const Kernels needs_room;
}

SCENARIO(the_default_pool_empties_when_idle) {
  loop(kGiB);
  eventually([] { return sim_used(0) == 0; });
}

SCENARIO(the_pinned_pool_keeps_64m_until_it_is_asked) {
  for (const std::size_t bytes : {64 * kMiB, 64 * kMiB, 40 * kMiB, 200 * kMiB}) {
    CUdeviceptr block = 0;
    OK(cuMemAllocFromPoolAsync(&block, bytes, default_pinned_pool(), nullptr));
    OK(cuMemFreeAsync(block, nullptr));
    OK(cuCtxSynchronize());
    EXPECT_EQ(sim_used(-1), 64 * kMiB);
  }
  EXPECT_EQ(sim_calls("pool growth"), 2);
  std::uint64_t released = 0;
  OK(API(cupool_empty_cache)(&released));
  EXPECT_EQ(released, 64 * kMiB);
  EXPECT_EQ(sim_used(-1), 0);
}

SCENARIO(the_default_pool_keeps_at_most_40m) {
  loop(kGiB);
  // The driver keeps whole pieces of this size.
  EXPECT_EQ(sim_used(0), 32 * kMiB);
}

SCENARIO(the_default_pool_is_left_alone) {
  EXPECT_EQ(loop(64 * kMiB), 20);
  EXPECT_EQ(sim_calls("cuMemPoolSetAttribute"), 0);
}

SCENARIO(a_threshold_of_the_program_s_holds) {
  loop(64 * kMiB);
  for (cuuint64_t threshold : {0UL, 2 * kGiB}) {
    OK(cuMemPoolSetAttribute(default_pool(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    loop(3 * kGiB);
    EXPECT_EQ(sim_used(0), threshold);
  }
}

SCENARIO(a_program_with_pools_of_its_own_is_left_alone) {
  loop(64 * kMiB);
  CUmemoryPool own = nullptr;
  OK(cuMemPoolCreate(&own, nullptr));
  EXPECT_EQ(loop(64 * kMiB), 20);
}

SCENARIO(many_quick_stream_ordered_calls) { loop(4 * kKiB, 1000); }

// The pool's free memory lies in two pieces, so clearing it fails, and what it took has to go back.
SCENARIO(a_stream_ordered_allocation_waits_for_no_fence) {
  const HeldStream held;
  CUstream stream = create_stream();
  std::array<CUdeviceptr, 3> blocks{};
  for (CUdeviceptr& block : blocks) OK(cuMemAllocAsync(&block, 64 * kMiB, stream));
  for (const CUdeviceptr block : {blocks[0], blocks[2]}) {
    OK(cuMemsetD8Async(block, 7, 64 * kMiB, stream));
    OK(cuMemFreeAsync(block, stream));
  }
  OK(cuStreamSynchronize(stream));
  held.hold_every_stream();
  OK(cuMemAllocAsync(blocks.data(), 64 * kMiB, stream));
  EXPECT(held.busy());
  held.let_go();
  OK(cuStreamSynchronize(stream));
  EXPECT_EQ(*pointer_to(blocks[0]), 0);
}

// With SIM_TIME_SLICE_US and a device of 256 MiB.
SCENARIO(a_late_clear_of_the_default_pool_hides_no_memory) {
  CUstream stream = create_stream();
  for (const int pause_ms : {0, 20}) {
    for (const bool asks_first : {false, true}) {
      // After a late clear, cupool keeps nothing at the next 64 synchronizations. The last round made one.
      for (int step = 0; step < 63; ++step) allocate_free_and_synchronize(kMiB, stream);
      allocate_free_and_synchronize(100 * kMiB, stream);
      CUdeviceptr small = 0;
      OK(cuMemAllocAsync(&small, kMiB, stream));
      sleep_ms(pause_ms);
      std::size_t free_bytes = 224 * kMiB;
      if (asks_first) OK(cuMemGetInfo(&free_bytes, nullptr));
      EXPECT_EQ(free_bytes, 224 * kMiB);
      CUmemGenericAllocationHandle handle = 0;
      OK(cuMemCreate(&handle, 200 * kMiB, nullptr, 0));
      OK(cuMemRelease(handle));
      OK(cuMemFreeAsync(small, stream));
      OK(cuStreamSynchronize(stream));
    }
  }
}
