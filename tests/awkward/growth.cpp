// Programs that seldom or never ask for the same block again, so that a cache has little to win.
#include <random>

#include "tests/awkward/background.h"
#include "tests/awkward/loads.h"

namespace {

using std::chrono::milliseconds;

// One buffer, freed and allocated a little larger each step, on a GPU that is never idle.
void grow(Trial& trial, Memory kind, std::size_t first, std::size_t last, std::size_t percent,
          milliseconds kernel_length) {
  {
    const BusyGpu busy(trial.kernels(), kernel_length);
    trial.start();
    int steps = 0;
    for (std::size_t bytes = first; bytes <= last; bytes += bytes * percent / 100, ++steps) {
      CUdeviceptr block = 0;
      trial.time_operation("allocate", [&] { block = allocate(bytes, kind); });
      trial.sample_memory();
      busy.drain_and_refill([&] { OK(release(block, kind)); });
    }
    trial.stop();
    trial.sample_memory();
    trial.observe("steps", steps);
  }
  trial.report();
}

// From 256 MiB to 6 GiB, or as much as a small device has room for.
void grow_on_device(std::size_t percent, milliseconds kernel_length) {
  Trial trial;
  const std::size_t last = std::min(6 * kGiB, trial.share(0.25));
  grow(trial, Memory::device, last / 24, last, percent, kernel_length);
}

void grow_pinned(std::size_t percent, std::size_t last) {
  Trial trial(Memory::pinned);
  grow(trial, Memory::pinned, 12 * kMiB, last, percent, milliseconds(2));
}

// Every block is allocated once, and freed at the end.
void allocate_once(Memory kind, std::size_t count, std::size_t largest) {
  Trial trial(kind);
  std::minstd_rand random;
  Blocks blocks(count);
  trial.time_operation("allocate all", [&] {
    for (CUdeviceptr& block : blocks) block = allocate(1 + random() % largest, kind);
  });
  trial.sample_memory();
  trial.time_operation("free all", [&] { free_blocks(blocks, kind); });
  trial.sample_memory();
  trial.observe("blocks", std::ssize(blocks));
  trial.report();
}

// Idle memory pinned with other flags leaves too little of the limit for the block that is in use.
void loop_beside_idle_pinned_memory() {
  Trial trial(Memory::pinned);
  for (int round = 0; round < kLoop; ++round) {
    void* block = nullptr;
    OK(cuMemHostAlloc(&block, 40 * kMiB, CU_MEMHOSTALLOC_PORTABLE));
    OK(cuMemFreeHost(block));
  }
  trial.repeat(1, [] { allocate_and_free(1, 1, 16 * kMiB, Memory::pinned); });
  trial.sample_memory();
  trial.report();
}

}  // namespace

// A free waits for the queued kernels, so loads of many steps have short ones. Pinning costs 0.55 s per GiB,
// so the pinned buffers stop once their steps add up to about 0.8 GiB.
Loads growth_loads() {
  return {{"grow-device-10", [] { grow_on_device(10, milliseconds(15)); }},
          {"grow-device-2", [] { grow_on_device(2, milliseconds(1)); }},
          {"grow-pinned-10", [] { grow_pinned(10, 88 * kMiB); }},
          {"grow-pinned-2", [] { grow_pinned(2, 28 * kMiB); }},
          {"once-small", [] { allocate_once(Memory::device, 10'000, 128 * kKiB); }},
          {"once-large", [] { allocate_once(Memory::device, 2000, 20 * kMiB); }},
          {"once-pinned", [] { allocate_once(Memory::pinned, 2000, 128 * kKiB); }},
          {"pinned-limit", loop_beside_idle_pinned_memory, {"CUPOOL_PINNED_CACHE_LIMIT=48M"}}};
}
