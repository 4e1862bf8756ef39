// Programs that the preload tests run under the real library on the simulated driver. Each checks itself.
#pragma once

#include <dlfcn.h>

#include <map>
#include <string>
#include <vector>

#include "cupool.h"
#include "tests/sim/control.h"
#include "tests/support/gpu.h"

using namespace std::chrono_literals;

inline std::map<std::string, void (*)()>& scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}

#define SCENARIO(name)                                                      \
  static void name();                                                       \
  static const bool name##_known = scenarios().emplace(#name, name).second; \
  static void name()

#define API(function) (reinterpret_cast<decltype(&(function))>(dlsym(RTLD_DEFAULT, #function)))

inline cupool_stats stats_of(Memory kind = Memory::device, int device = CUPOOL_ALL_DEVICES) {
  cupool_stats stats{};
  OK(API(cupool_get_stats)(static_cast<int>(kind), device, &stats, sizeof(stats)));
  return stats;
}

// Before its first device block, cupool allocates and frees this many to learn the layout of IPC handles.
inline constexpr long kLayoutProbes = 2;

// Calls that pin a segment, and that give one back, under any backing.
inline long pinnings() { return sim_calls("cuMemHostAlloc") + sim_calls("cuMemHostRegister_v2"); }
inline long unpinnings() { return sim_calls("cuMemFreeHost") + sim_calls("cuMemHostUnregister"); }
inline long real_frees() { return sim_calls("cuMemFree_v2") + unpinnings(); }

inline void cache(std::size_t bytes, Memory kind = Memory::device) {
  OK(release(allocate(bytes, kind), kind));
}

// For a scenario that would prove nothing unless the block stayed in the cache.
inline void keep_cached(std::size_t bytes, Memory kind = Memory::device) {
  cache(bytes, kind);
  cache(bytes, kind);
  EXPECT(stats_of(kind).cached_bytes >= bytes);
}

template <typename Condition>
void eventually(Condition holds) {
  for (int waited_ms = 0; !holds() && waited_ms < 20'000; waited_ms += 5) sleep_ms(5);
  EXPECT(holds());
}

template <typename Body>
void in_threads(int count, Body body) {
  std::vector<std::thread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int number = 0; number < count; ++number)
    threads.push_back(in_thread([body, number] { body(number); }));
  for (std::thread& thread : threads) thread.join();
}

// A stream whose work cannot end until the test says so.
struct HeldStream {
  explicit HeldStream(CUstream held = create_stream()) : stream(held) {}
  void hold() const {
    flag.set(0);
    kernels.spin(stream, flag.address());
  }
  // Makes all later work of the primary context wait too.
  void hold_every_stream() const {
    CUevent behind_kernel = create_event();
    hold();
    OK(cuEventRecord(behind_kernel, stream));
    OK(cuCtxWaitEvent(use_primary_context(), behind_kernel));
  }
  void let_go() const { flag.set(1); }
  [[nodiscard]] bool busy() const { return cuStreamQuery(stream) == CUDA_ERROR_NOT_READY; }

  Kernels kernels;
  SharedWord flag;
  CUstream stream;
};
