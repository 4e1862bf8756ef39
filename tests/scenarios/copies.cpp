// Staged copies beside limits, other threads, forks and the end of a context or of the process.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <functional>
#include <span>

#include "tests/scenarios/staging.h"

namespace {

constexpr std::size_t kRingBytes = 32 * kMiB;

// Returns once that thread has staged a copy. It goes on until a copy fails.
std::thread copy_until_failure() {
  static std::atomic<bool> staging = false;
  std::thread thread = in_thread([] {
    RoundTrips trips;
    trips.make_until_staged_both_ways();
    for (staging = true; trips.try_one() == CUDA_SUCCESS;) {
    }
  });
  while (!staging) sleep_ms(1);
  return thread;
}

// The driver's copy is one operation, so a call that comes once it has begun cannot cut it short.
void download_beside(CUdeviceptr block, std::size_t bytes, CUstream stream,
                     const std::function<void()>& call) {
  OK(cuMemsetD8(block, 7, bytes));
  OK(cuCtxSynchronize());
  std::vector<char> download(bytes);
  std::thread other = in_thread([&] {
    while (*static_cast<volatile char*>(download.data()) != 7) sched_yield();
    call();
  });
  OK(cuMemcpyDtoHAsync(download.data(), block, bytes, stream));
  other.join();
  EXPECT_EQ(std::ranges::count(download, 7), bytes);
}

}  // namespace

SCENARIO(staging_memory_is_hidden_and_goes_back) {
  RoundTrips().make_until_staged_both_ways();
  EXPECT_EQ(stats_of(Memory::pinned).reserved_bytes, 0);
  EXPECT_EQ(stats_of(Memory::pinned).allocations, 0);
  eventually([] { return sim_used(-1) == 0; });
  EXPECT(pinnings() != 0);
}

SCENARIO(staging_memory_yields_to_the_program) {
  RoundTrips trips;
  trips.make_until_staged_both_ways();
  EXPECT_EQ(sim_used(-1), kRingBytes);
  allocate(kRingBytes, Memory::pinned);
  const long before = sim_calls("pageable copy");
  trips.make();
  EXPECT_EQ(sim_calls("pageable copy") - before, 12);
  EXPECT_EQ(sim_used(-1), kRingBytes);
}

SCENARIO(the_driver_makes_every_copy) {
  RoundTrips().make();
  EXPECT_EQ(sim_calls("pageable copy"), 12);
  EXPECT_EQ(sim_used(-1), 0);
  EXPECT(helper_threads().empty());
}

SCENARIO(copies_on_one_core) {
  stay_on_this_core();
  the_driver_makes_every_copy();
}

SCENARIO(threads_and_devices_copy_at_once) {
  in_threads(6, [](int number) {
    use_primary_context(number % 2);
    RoundTrips(static_cast<std::uint64_t>(number)).make(8);
  });
}

SCENARIO(a_copy_is_no_cancellation_point) {
  RoundTrips trips;
  bool finished = false;
  in_thread([&] {
    OK(pthread_cancel(pthread_self()));
    trips.make(10);
    OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr));
    finished = true;
  }).join();
  EXPECT(finished);
}

SCENARIO(fork_and_exit_beside_copies) {
  copy_until_failure().detach();
  std::vector<char> host(kCopyBytes);
  const CUdeviceptr block = allocate(kCopyBytes);
  for (int child = 0; child < 5; ++child)
    OK(status_of_child(
        [&] { return cuMemcpyHtoD(block, host.data(), kCopyBytes) == CUDA_ERROR_NOT_INITIALIZED; }));
}

SCENARIO(reset_beside_copies) {
  std::thread copier = copy_until_failure();
  OK(cuDevicePrimaryCtxReset(0));
  copier.join();
  EXPECT_EQ(sim_used(-1), 0);
  use_primary_context();
  RoundTrips().make_until_staged_both_ways();
}

SCENARIO(a_waiting_upload_holds_up_no_release_of_its_context) {
  const HeldStream held;
  held.hold();
  const long polls = sim_calls("cuEventQuery");
  std::thread uploader = in_thread([&] {
    const std::vector<char> bytes(kCopyBytes);
    OK(cuMemcpyHtoDAsync(allocate(kCopyBytes), bytes.data(), kCopyBytes, held.stream));
  });
  eventually([&] { return sim_calls("cuEventQuery") > polls + 100; });
  CUcontext again = nullptr;
  OK(cuDevicePrimaryCtxRetain(&again, 0));
  OK(cuDevicePrimaryCtxRelease(0));
  EXPECT(held.busy());
  held.let_go();
  uploader.join();
  RoundTrips().make_until_staged_both_ways();
}

SCENARIO(a_misaligned_ring_waits_for_no_other_stream) {
  RoundTrips trips;
  const HeldStream other;
  other.hold();
  trips.make();
  other.let_go();
  EXPECT_EQ(sim_calls("pageable copy"), 12);
}

namespace {

void make_small_uploads(int count) {
  const std::vector<char> source(kMiB, 1);
  const CUdeviceptr block = allocate(source.size());
  CUstream stream = create_stream();
  for (int upload = 0; upload < count; ++upload) {
    OK(cuMemcpyHtoDAsync(block, source.data(), source.size(), stream));
    // Unlike a synchronization, this passes no hook.
    eventually([&] { return cuStreamQuery(stream) == CUDA_SUCCESS; });
  }
}

}  // namespace

SCENARIO(small_uploads_pin_one_ring) {
  make_small_uploads(300);
  EXPECT_EQ(sim_used(-1), 32 * kMiB);
}

SCENARIO(a_free_waits_for_the_whole_of_another_threads_copy) {
  CUstream stream = create_stream();
  // The first two are left to the driver, and the others are the pool's.
  for (const std::size_t bytes : {130 * kMiB, 132 * kMiB, 64 * kMiB, 66 * kMiB}) {
    const CUdeviceptr block = allocate(bytes);
    download_beside(block, bytes, stream, [&] {
      OK(bytes % (4 * kMiB) == 0 ? cuMemFree(block) : cuMemFreeAsync(block, stream));
      OK(cuStreamSynchronize(stream));
    });
  }
}

SCENARIO(the_end_of_a_stream_waits_for_the_whole_of_another_threads_copy) {
  CUstream stream = create_stream();
  download_beside(allocate(96 * kMiB), 96 * kMiB, stream, [&] { OK(cuStreamDestroy(stream)); });
}

SCENARIO(pinning_leaves_the_callers_affinity_alone) {
  in_thread([] {
    const cpu_set_t one_core = stay_on_this_core();
    for (int round = 0; round < 20; ++round) {
      cache(16 * kMiB, Memory::pinned);
      OK(API(cupool_empty_cache)(nullptr));
    }
    cpu_set_t after{};
    OK(sched_getaffinity(0, sizeof(after), &after));
    EXPECT(CPU_EQUAL(&after, &one_core));
  }).join();
}

SCENARIO(a_reset_unmaps_what_a_faulted_context_kept) {
  const CUdeviceptr block = allocate(64 * kMiB, Memory::pinned);
  const Kernels kernels;
  kernels.delay(nullptr, std::chrono::milliseconds(20));
  kernels.fault(nullptr);
  EXPECT_EQ(release(block, Memory::pinned), CUDA_ERROR_LAUNCH_FAILED);
  OK(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(msync(pointer_to(block), 1, MS_ASYNC), -1);
}

SCENARIO(a_block_taken_during_a_fork_reaches_the_child) {
  static char* late = nullptr;
  // Handlers run in reverse order, so this one follows cupool's.
  OK(pthread_atfork(
      [] { in_thread([] { *(late = pointer_to(allocate(16 * kMiB, Memory::pinned))) = 1; }).join(); },
      nullptr, nullptr));
  keep_cached(16 * kMiB, Memory::pinned);
  OK(status_of_child([] { return *late == 1; }));
}

SCENARIO(a_child_shares_pinned_memory) {
  char* block = pointer_to(allocate(64 * kMiB, Memory::pinned));
  block[0] = 1;
  OK(status_of_child([&] { return block[0]++ == 1; }));
  EXPECT_EQ(block[0], 2);
}

SCENARIO(a_child_gets_only_the_live_huge_pages) {
  keep_cached(16 * kMiB, Memory::pinned);
  char* cached = pointer_to(allocate(16 * kMiB, Memory::pinned));
  char* live = pointer_to(allocate(kKiB, Memory::pinned));
  if (sim_calls("cuMemHostAlloc") != 0) std::_Exit(kExitSkipped);
  *cached = *live = 1;
  OK(release(address_of(cached), Memory::pinned));
  const auto is_mapped = [&] { return msync(cached, 1, MS_ASYNC) == 0; };
  OK(status_of_child([&] { return *live == 1 && !is_mapped(); }));
  char* next = pointer_to(allocate(16 * kMiB, Memory::pinned));
  *next = 2;
  OK(status_of_child([&] { return *next == 2; }));
}

SCENARIO(a_copy_between_pooled_blocks_asks_the_driver_nothing) {
  const CUdeviceptr from = allocate(4 * kMiB);
  for (const Memory kind : {Memory::device, Memory::pinned})
    OK(cuMemcpyAsync(allocate(4 * kMiB, kind), from, 4 * kMiB, nullptr));
  OK(cuCtxSynchronize());
  EXPECT_EQ(sim_own_calls("cuPointerGetAttributes"), 0);
}

namespace {

// A download queries events only while it is staged.
void interrupt_a_staged_copy(void (*handler)(int)) {
  std::signal(SIGUSR1, handler);
  static std::array<char, kCopyBytes> bytes;
  const CUdeviceptr block = allocate(kCopyBytes);
  sim_raise_in("cuEventQuery", SIGUSR1);
  eventually([&] { return cuMemcpyDtoH(bytes.data(), block, kCopyBytes) != CUDA_SUCCESS; });
}

sigjmp_buf before_the_copy;

// Only the free of a late upload's ring asks for the stream's id. The jump comes in the last of the calls
// that follow, each of which is the next of its name.
void jump_after_a_late_upload(std::initializer_list<const char*> calls) {
  static std::span<const char* const> left;
  left = calls;
  std::signal(SIGUSR1, [](int) {
    if (left.empty()) siglongjmp(before_the_copy, 1);
    sim_raise_in(left.front(), SIGUSR1);
    left = left.subspan(1);
  });
  // By then, staging has won its race.
  make_small_uploads(100);
  if (sigsetjmp(before_the_copy, 1) == 0) {
    sim_raise_in("cuStreamGetId", SIGUSR1);
    make_small_uploads(300);
    std::abort();
  }
  in_thread([] { OK(cuDevicePrimaryCtxReset(0)); }).join();
  EXPECT_EQ(sim_used(-1), 0);
}

}  // namespace

SCENARIO(a_handler_jumps_out_of_a_copy) {
  if (sigsetjmp(before_the_copy, 1) == 0) {
    interrupt_a_staged_copy([](int) { siglongjmp(before_the_copy, 1); });
    std::abort();
  }
  in_thread([] { OK(cuMemsetD8(allocate(kKiB), 1, kKiB)); }).join();
  RoundTrips().make(1);
  OK(cuDevicePrimaryCtxReset(0));
}

SCENARIO(a_handler_jumps_out_of_a_rings_free) { jump_after_a_late_upload({"cuEventRecord"}); }

SCENARIO(a_handler_jumps_out_of_a_look_at_a_late_ring) {
  jump_after_a_late_upload({"cuStreamIsCapturing", "cuEventQuery"});
}

SCENARIO(a_handler_jumps_out_of_the_call_after_that_look) {
  jump_after_a_late_upload({"cuStreamIsCapturing", "cuEventQuery", "cuThreadExchangeStreamCaptureMode"});
}

SCENARIO(a_handler_resets_and_exits_in_a_copy) {
  interrupt_a_staged_copy([](int) { std::exit(cuDevicePrimaryCtxReset(0)); });
  std::abort();
}

SCENARIO(an_exit_in_a_copy_holds_up_no_thread) {
  RoundTrips().make_until_staged_both_ways();
  OK(std::atexit([] { in_thread([] { OK(cuMemsetD8(allocate(kKiB), 1, kKiB)); }).join(); }));
  interrupt_a_staged_copy([](int) { std::exit(0); });
  std::abort();
}

SCENARIO(a_handler_exits_in_a_clear) {
  static const CUdeviceptr other = allocate(4 * kMiB);
  const CUdeviceptr block = allocate(4 * kMiB);
  OK(std::atexit([] {
    OK(cuMemFree(other));
    OK(cuDevicePrimaryCtxReset(0));
  }));
  std::signal(SIGUSR1, [](int) { std::exit(0); });
  sim_raise_in("cuStreamCreate", SIGUSR1);
  cuMemFree(block);
  std::abort();
}
