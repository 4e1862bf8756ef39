// Moments when a cache gives memory back. The bare driver has nothing to do then, so nothing may wait.
#include <algorithm>

#include "tests/awkward/background.h"
#include "tests/awkward/loads.h"

namespace {

using std::chrono::milliseconds;

void allocate_beside_waiting_kernel(int rounds, double wanted_share) {
  Trial trial;
  WaitingKernel kernel(trial.kernels());
  trial.start();
  allocate_and_free(rounds, 1, trial.share(0.6));
  kernel.launch();
  trial.time_operation("allocate", [&] { trial.observe("request", ask_for(trial.share(wanted_share))); });
  trial.observe("kernel still waiting", kernel.let_go() ? 1 : 0);
  trial.report();
}

// Offers a cache 64 blocks that add up to `cached_share` of the device. Then `cause` makes it give them back,
// while a kernel waits for the host and another thread launches.
void release_because(double cached_share, void (*cause)(Trial&)) {
  constexpr std::size_t kBlocks = 64;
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
void exceed_footprint(Trial& trial) { allocate_blocks(16, trial.share(0.025)); }
void stay_idle(Trial& /*trial*/) { sleep_ms(kIdleWaitMs); }
void empty_cache(Trial& /*trial*/) { empty_cache_if_preloaded(); }
void run_out(Trial& trial) { trial.observe("request", ask_for(trial.share(0.5))); }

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

// A cache waits for a pause in the launches before it frees pinned or managed memory. The launches resume
// just as it has begun.
void launch_into_an_idle_release(Memory kind) {
  constexpr std::size_t kBlockBytes = 64 * kMiB;
  constexpr std::chrono::seconds kLongestPause(2);
  Trial trial(kind);
  Seconds worst{};
  allocate_and_free(kOneOff, 1, kBlockBytes, kind);
  const Blocks blocks = allocate_blocks(14, kBlockBytes, kind);
  for (const CUdeviceptr block : blocks) OK(cuMemsetD8(block, 1, kBlockBytes));
  free_blocks(blocks, kind);
  trial.untimed([&] {
    const long long cached = trial.bytes_in_use() - static_cast<long long>(kBlockBytes / 8);
    for (const auto end = Clock::now() + kLongestPause; trial.bytes_in_use() > cached && Clock::now() < end;)
      std::this_thread::yield();
    for (int launch = 0; launch < 50; ++launch, sleep_ms(1))
      worst = std::max(worst, time_of([&] { trial.kernels().delay(trial.stream(), {}); }));
  });
  trial.note_worst_launch(worst);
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
  allocate_and_free(kLoop, 8, trial.share(0.075));
  kernel.launch();
  bool was_waiting = false;
  std::thread other = in_thread([&] {
    sleep_ms(20);  // Until the allocation below has begun.
    // The trial's is the only reference, so this destroys the primary context.
    OK(cuDevicePrimaryCtxRelease(0));
    was_waiting = kernel.let_go();
  });
  trial.observe("request", ask_for(trial.share(0.5)));
  other.join();
  trial.observe("kernel still waiting", was_waiting ? 1 : 0);
  trial.report();
}

}  // namespace

Loads release_loads() {
  return {
      {"waiting-kernel", [] { allocate_beside_waiting_kernel(kOneOff, 0.5); }},
      // Larger than the cached block, which would otherwise serve it.
      {"waiting-kernel-earned", [] { allocate_beside_waiting_kernel(kLoop, 0.7); }},
      {"release-first", first_release},
      {"release-footprint", [] { release_because(0.4, exceed_footprint); }},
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
      {"calls-after-async-peak", call_after_a_stream_ordered_peak},
      {"release-default-pool", release_default_pool, {kEarlyIdleRelease}},
      {.name = "sync-beside-real-free", .run = synchronize_beside_real_free, .needs_gpu = true},
      {"evict-in-step", [] { evict_in_each_step(kOneOff); }},
      {"evict-in-step-earned", [] { evict_in_each_step(kLoop); }},
      {"other-context", evict_beside_another_context}};
}
