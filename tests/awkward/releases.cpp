// Moments when a cache gives memory back. The bare driver has nothing to do then, so nothing may wait.
#include <algorithm>

#include "tests/awkward/background.h"
#include "tests/awkward/loads.h"

namespace {

using std::chrono::milliseconds;

// A request for this share of the device fits only once a full cache has gone back.
constexpr double kNearlyAll = 0.98;
// So many blocks that each is small enough to be cached, whatever they add up to.
constexpr std::size_t kBlocks = 64;

void allocate_beside_waiting_kernel(int rounds, std::size_t blocks, double wanted_share) {
  Trial trial;
  WaitingKernel kernel(trial.kernels());
  trial.start();
  allocate_and_free(rounds, blocks, trial.share(0.6 / static_cast<double>(blocks)));
  kernel.launch();
  trial.time_operation("allocate", [&] { trial.observe("request", ask_for(trial.share(wanted_share))); });
  trial.observe("kernel still waiting", kernel.let_go() ? 1 : 0);
  trial.report();
}

// Offers a cache blocks that add up to `cached_share` of the device. Then `cause` makes it give them back,
// while a kernel waits for the host and another thread launches.
void release_because(double cached_share, void (*cause)(Trial&)) {
  Trial trial;
  WaitingKernel kernel(trial.kernels());
  trial.start();
  allocate_and_free(kLoop, kBlocks, trial.share(cached_share / kBlocks));
  trial.sample_memory();
  {
    const Launcher launcher(trial);
    kernel.launch();
    trial.time_operation("cause", [&] { cause(trial); });
    // A release may go on after the call that began it.
    trial.untimed([] { sleep_ms(50); });
  }
  trial.sample_memory();
  trial.observe("kernel still waiting", kernel.let_go() ? 1 : 0);
  trial.report();
}

// These blocks fit in no cached one, and the device has room for both.
void exceed_footprint(Trial& trial) { allocate_blocks(16, trial.share(0.002)); }
void stay_idle(Trial& /*trial*/) { sleep_ms(kIdleWaitMs); }
void empty_cache(Trial& /*trial*/) { empty_cache_if_preloaded(); }
void run_out(Trial& trial) { trial.observe("request", ask_for(trial.share(kNearlyAll))); }

// The first stream-ordered free of a process is slow, wherever a cache puts it. So the other thread is
// launching before the first allocation.
void first_release() {
  Trial trial;
  {
    const Launcher launcher(trial);
    allocate_and_free(kOneOff, 64, trial.share(0.005));
    empty_cache_if_preloaded();
    trial.untimed([] { sleep_ms(50); });
  }
  trial.sample_memory();
  trial.report();
}

// Freeing pinned or managed memory holds up every launch, so it cannot simply happen after an idle while.
void launch_beside_idle_memory(int rounds, Memory kind) {
  Trial trial(kind);
  allocate_and_free(rounds, 4, 48 * kMiB, kind);
  trial.sample_memory();
  {
    const Launcher launcher(trial);
    sleep_ms(kIdleWaitMs);
  }
  trial.sample_memory();
  trial.report();
}

// Offers a cache nearly all that the host's allowance has room for.
void use_and_free_a_gibibyte(Memory kind) {
  constexpr std::size_t kBlockBytes = 64 * kMiB;
  allocate_and_free(kOneOff, 1, kBlockBytes, kind);
  const Blocks blocks = allocate_blocks(14, kBlockBytes, kind);
  for (const CUdeviceptr block : blocks) OK(cuMemsetD8(block, 1, kBlockBytes));
  free_blocks(blocks, kind);
}

// A cache waits for a pause in the launches before it frees pinned or managed memory. The launches resume
// just as it has begun.
void launch_into_an_idle_release(Memory kind) {
  constexpr std::chrono::seconds kLongestPause(3);
  Trial trial(kind);
  Seconds worst{};
  use_and_free_a_gibibyte(kind);
  trial.untimed([&] {
    const std::uint64_t cached = cached_bytes(kind);
    for (const auto end = Clock::now() + kLongestPause;
         cached != 0 && cached_bytes(kind) == cached && Clock::now() < end;)
      std::this_thread::yield();
    for (int launch = 0; launch < 50; ++launch, sleep_ms(1))
      worst = std::max(worst, time_of([&] { trial.kernels().delay(trial.stream(), {}); }));
  });
  trial.note_worst_launch(worst);
  trial.report();
}

// Cached managed memory cannot be counted, so the query has to give it back.
void query_after_managed_frees() {
  Trial trial(Memory::managed);
  use_and_free_a_gibibyte(Memory::managed);
  trial.note_worst_launch(time_of(reported_free));
  trial.report();
}

// The driver gives a stream-ordered peak back in the synchronization. No later call may pay for that.
void call_after_a_stream_ordered_peak() {
  Trial trial;
  Seconds worst{};
  for (int round = 0; round < kLoop; ++round) {
    for (int step = 0; step < kLoop; ++step) allocate_free_and_synchronize(trial.share(0.25), trial.stream());
    for (int step = 0; step < 20; ++step) {
      worst = std::max(worst, time_of([&] { allocate_free_and_synchronize(kMiB, trial.stream()); }));
      if (step >= 5 * round) worst = std::max(worst, time_of(reported_free));
    }
  }
  trial.note_worst_launch(worst);
  trial.report();
}

// The driver's own pool is trimmed while a kernel waits for the host and another thread launches.
void release_default_pool() {
  Trial trial;
  WaitingKernel kernel(trial.kernels());
  trial.start();
  for (int round = 0; round < kLoop; ++round) allocate_free_and_synchronize(trial.share(0.1), trial.stream());
  {
    const Launcher launcher(trial);
    kernel.launch();
    stay_idle(trial);
  }
  trial.sample_memory();
  trial.observe("kernel still waiting", kernel.let_go() ? 1 : 0);
  trial.report();
}

// A synchronization has cupool look at the driver's pool. That must not queue behind another thread's real
// free, which waits for a kernel that waits for this thread.
void synchronize_beside_real_free() {
  Trial trial;
  WaitingKernel kernel(trial.kernels());
  std::vector<char> registered(4 * kMiB);
  OK(cuMemHostRegister(registered.data(), registered.size(), 0));
  CUdeviceptr block = 0;
  OK(cuMemAllocAsync(&block, 512 * kMiB, trial.stream()));
  OK(cuMemFreeAsync(block, trial.stream()));
  trial.start();
  kernel.launch();
  std::thread other = in_thread([&] { OK(cuMemHostUnregister(registered.data())); });
  sleep_ms(50);  // Until that is waiting.
  OK(cuStreamSynchronize(trial.stream()));
  trial.observe("kernel still waiting", kernel.let_go() ? 1 : 0);
  other.join();
  trial.report();
}

// Host work hides behind each step's kernel, unless the allocation waits for that kernel to evict.
void evict_in_each_step(int rounds) {
  Trial trial;
  allocate_and_free(rounds, 256, 8 * kMiB);
  {
    const Launcher launcher(trial);
    for (int step = 0; step < 16; ++step) {
      trial.time_operation("step", [&] {
        trial.kernels().delay(trial.stream(), milliseconds(12));
        trial.time_operation("allocate", [] { allocate(64 * kMiB); });
        // Spinning, because a sleep may overshoot the kernel.
        for (const auto end = Clock::now() + milliseconds(11); Clock::now() < end;) {
        }
        OK(cuStreamSynchronize(trial.stream()));
      });
    }
  }
  trial.sample_memory();
  trial.report();
}

// An eviction in one context must not hold up the thread that ends another and then lets the kernel go.
void evict_beside_another_context() {
  Trial trial;
  create_context();
  const Kernels kernels;
  WaitingKernel kernel(kernels);
  trial.start();
  allocate_and_free(kLoop, kBlocks, trial.share(0.6 / kBlocks));
  kernel.launch();
  bool was_waiting = false;
  std::thread other = in_thread([&] {
    sleep_ms(20);  // Until the allocation below has begun.
    // The trial's is the only reference, so this destroys the primary context.
    OK(cuDevicePrimaryCtxRelease(0));
    was_waiting = kernel.let_go();
  });
  trial.observe("request", ask_for(trial.share(kNearlyAll)));
  other.join();
  trial.observe("kernel still waiting", was_waiting ? 1 : 0);
  trial.report();
}

}  // namespace

Loads release_loads() {
  return {
      {"waiting-kernel", [] { allocate_beside_waiting_kernel(kOneOff, 1, 0.5); }},
      {"waiting-kernel-earned", [] { allocate_beside_waiting_kernel(kLoop, kBlocks, kNearlyAll); }},
      {"release-first", first_release},
      {"release-footprint", [] { release_because(0.03, exceed_footprint); }},
      {"release-idle", [] { release_because(0.4, stay_idle); }, {kEarlyIdleRelease}},
      {"release-empty-cache", [] { release_because(0.4, empty_cache); }},
      {"release-running-out", [] { release_because(0.6, run_out); }},
      {"pinned-idle", [] { launch_beside_idle_memory(kOneOff, Memory::pinned); }, {kEarlyIdleRelease}},
      {"pinned-idle-earned", [] { launch_beside_idle_memory(kLoop, Memory::pinned); }, {kEarlyIdleRelease}},
      {"managed-idle", [] { launch_beside_idle_memory(kLoop, Memory::managed); }, {kEarlyIdleRelease}},
      {"launch-meets-pinned-release",
       [] { launch_into_an_idle_release(Memory::pinned); },
       {kEarlyIdleRelease}},
      {"launch-meets-managed-release",
       [] { launch_into_an_idle_release(Memory::managed); },
       {kEarlyIdleRelease}},
      {"query-after-managed-frees", query_after_managed_frees},
      {"calls-after-async-peak", call_after_a_stream_ordered_peak},
      {"release-default-pool", release_default_pool, {kEarlyIdleRelease}},
      {.name = "sync-beside-real-free", .run = synchronize_beside_real_free, .needs_gpu = true},
      {"evict-in-step", [] { evict_in_each_step(kOneOff); }},
      {"evict-in-step-earned", [] { evict_in_each_step(kLoop); }},
      {"other-context", evict_beside_another_context}};
}
