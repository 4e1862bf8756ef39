// Helpers for test programs that use the driver API, on a GPU or on the simulated driver.
#pragma once

#include <cuda.h>
#include <sched.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "tests/support/kernels.h"

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;
inline constexpr int kExitSkipped = 77;

inline void expect_equal(long long got, long long wanted, const char* what, const char* file, int line) {
  if (got == wanted) return;
  std::fprintf(stderr, "%s:%d: %s gave %lld, not %lld\n", file, line, what, got, wanted);
  std::fflush(nullptr);
  std::_Exit(1);
}
#define EXPECT_EQ(got, wanted) \
  expect_equal(static_cast<long long>(got), static_cast<long long>(wanted), #got, __FILE__, __LINE__)
#define EXPECT(condition) EXPECT_EQ(static_cast<bool>(condition), true)
#define OK(call) EXPECT_EQ(call, 0)

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline char* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline void sleep_ms(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

// Binds the calling thread to the core that it is on, and gives that set of one.
inline cpu_set_t stay_on_this_core() {
  cpu_set_t one_core{};
  CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one_core);
  OK(sched_setaffinity(0, sizeof(one_core), &one_core));
  return one_core;
}

inline CUcontext use_primary_context(CUdevice device = 0) {
  if (cuInit(0) == CUDA_ERROR_NO_DEVICE) std::exit(kExitSkipped);
  CUcontext context = nullptr;
  OK(cuDevicePrimaryCtxRetain(&context, device));
  OK(cuCtxSetCurrent(context));
  return context;
}

inline CUcontext create_context(CUdevice device = 0) {
  CUcontext context = nullptr;
  OK(cuCtxCreate(&context, nullptr, 0, device));
  return context;
}

inline CUstream create_stream() {
  CUstream stream = nullptr;
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

inline CUevent create_event() {
  CUevent event = nullptr;
  OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  return event;
}

enum class Memory : std::uint8_t { device, pinned, managed };
inline constexpr std::array kBothKinds{Memory::device, Memory::pinned};

inline CUresult try_allocate(Memory kind, std::size_t bytes, CUdeviceptr& address) {
  if (kind == Memory::device) return cuMemAlloc(&address, bytes);
  if (kind == Memory::managed) return cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL);
  void* pointer = pointer_to(address);
  const CUresult result = cuMemAllocHost(&pointer, bytes);
  address = address_of(pointer);
  return result;
}

inline CUdeviceptr allocate(std::size_t bytes, Memory kind = Memory::device) {
  CUdeviceptr address = 0;
  OK(try_allocate(kind, bytes, address));
  return address;
}

inline CUresult release(CUdeviceptr address, Memory kind = Memory::device) {
  return kind == Memory::pinned ? cuMemFreeHost(pointer_to(address)) : cuMemFree(address);
}

// A device, or CU_DEVICE_CPU.
inline CUmemLocation location_of(CUdevice place) {
  CUmemLocation location{};
  location.type = place == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = place == CU_DEVICE_CPU ? 0 : place;
  return location;
}

inline CUmemoryPool default_pool() {
  CUmemoryPool pool = nullptr;
  OK(cuDeviceGetDefaultMemPool(&pool, 0));
  return pool;
}

inline CUmemoryPool default_pinned_pool() {
  CUmemLocation host = location_of(CU_DEVICE_CPU);
  CUmemoryPool pool = nullptr;
  OK(cuMemGetDefaultMemPool(&pool, &host, CU_MEM_ALLOCATION_TYPE_PINNED));
  return pool;
}

inline cuuint64_t default_pool_figure(CUmemPool_attribute attribute, CUmemoryPool pool = default_pool()) {
  cuuint64_t value = 0;
  OK(cuMemPoolGetAttribute(pool, attribute, &value));
  return value;
}

// cupool pools managed memory from the first free on.
inline void begin_managed_pooling() { OK(release(allocate(1, Memory::managed))); }

// The free memory as the program is told it.
inline std::size_t reported_free() {
  std::size_t free = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&free, &total));
  return free;
}

// One step of a program that allocates in stream order.
inline void allocate_free_and_synchronize(std::size_t bytes, CUstream stream) {
  CUdeviceptr block = 0;
  OK(cuMemAllocAsync(&block, bytes, stream));
  OK(cuMemFreeAsync(block, stream));
  OK(cuStreamSynchronize(stream));
}

// Runs `body` on a new thread with the caller's context current.
template <typename Body>
std::thread in_thread(Body body) {
  CUcontext context = nullptr;
  OK(cuCtxGetCurrent(&context));
  return std::thread([context, body]() mutable {
    OK(cuCtxSetCurrent(context));
    body();
  });
}

// For a launch that the class below cannot make.
inline CUfunction load_kernel(const char* name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  OK(cuModuleLoadData(&module, kTestKernels));
  OK(cuModuleGetFunction(&function, module, name));
  return function;
}

// The test kernels, loaded into the current context.
class Kernels {
 public:
  Kernels() {
    CUmodule module = nullptr;
    OK(cuModuleLoadData(&module, kTestKernels));
    OK(cuModuleGetFunction(&spin_, module, "spin"));
    OK(cuModuleGetFunction(&hog_, module, "hog"));
    OK(cuModuleGetFunction(&delay_, module, "delay"));
    OK(cuModuleGetFunction(&fault_, module, "fault"));
    OK(cuModuleGetFunction(&toggle_, module, "toggle"));
    OK(cuModuleGetFunction(&verify_, module, "verify"));
  }

  void spin(CUstream stream, CUdeviceptr flag) const { launch(spin_, 1, stream, {flag}); }
  void spin_through(CUstream stream, CUdeviceptr flag, decltype(&cuLaunchKernel) launch_by) const {
    std::array<void*, 1> arguments{&flag};
    OK(launch_by(spin_, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr));
  }
  // No other kernel can start until the host sets the flag.
  void hog(CUstream stream, CUdeviceptr flag) const {
    // More blocks of this size than any GPU runs at once. The simulated driver gives the width a meaning.
    constexpr unsigned kDepth = 2048;
    std::array<void*, 1> arguments{&flag};
    OK(cuLaunchKernel(hog_, 1, 1, kDepth, 1024, 1, 1, 0, stream, arguments.data(), nullptr));
  }
  void delay(CUstream stream, std::chrono::nanoseconds time) const {
    launch(delay_, 1, stream, {static_cast<std::uint64_t>(time.count())});
  }
  // The same on all of the GPU at once.
  void delay_everywhere(CUstream stream, std::chrono::nanoseconds time) const {
    int processors = 0;
    OK(cuDeviceGetAttribute(&processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
    auto length = static_cast<std::uint64_t>(time.count());
    std::array<void*, 1> arguments{&length};
    OK(cuLaunchKernel(delay_, 1, 1, 2 * static_cast<unsigned>(processors), 1024, 1, 1, 0, stream,
                      arguments.data(), nullptr));
  }
  void fault(CUstream stream) const { launch(fault_, 1, stream, {}); }
  [[nodiscard]] CUresult toggle(CUstream stream, CUdeviceptr data, std::size_t size,
                                std::uint64_t bits) const {
    std::array<void*, 3> arguments{&data, &size, &bits};
    return cuLaunchKernel(toggle_, 1, 1, 256, 256, 1, 1, 0, stream, arguments.data(), nullptr);
  }
  // The same, with the parameters in one buffer, as PyCUDA passes them.
  [[nodiscard]] CUresult toggle_packed(CUstream stream, std::array<std::uint64_t, 3> values) const {
    std::size_t size = sizeof(values);
    std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, values.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                               &size, CU_LAUNCH_PARAM_END};
    return cuLaunchKernel(toggle_, 1, 1, 256, 256, 1, 1, 0, stream, nullptr, extra.data());
  }
  void verify(CUstream stream, CUdeviceptr data, std::size_t words, std::uint32_t value,
              CUdeviceptr errors) const {
    launch(verify_, 256, stream, {data, words, value, errors});
  }

 private:
  static void launch(CUfunction kernel, unsigned threads, CUstream stream,
                     std::array<std::uint64_t, 4> values) {
    std::array<void*, 4> arguments{values.data(), &values[1], &values[2], &values[3]};
    OK(cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, stream, arguments.data(), nullptr));
  }

  CUfunction spin_ = nullptr;
  CUfunction hog_ = nullptr;
  CUfunction delay_ = nullptr;
  CUfunction fault_ = nullptr;
  CUfunction toggle_ = nullptr;
  CUfunction verify_ = nullptr;
};

// A word of pinned memory that the host and kernels share. It is never freed, since that would wait.
class SharedWord {
 public:
  SharedWord() : address_(allocate(sizeof(std::uint32_t), Memory::pinned)) { set(0); }
  void set(std::uint32_t value) const { word().store(value); }
  [[nodiscard]] std::uint32_t get() const { return word().load(); }
  [[nodiscard]] CUdeviceptr address() const { return address_; }

 private:
  [[nodiscard]] std::atomic_ref<std::uint32_t> word() const {
    return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(pointer_to(address_)));
  }
  CUdeviceptr address_;
};

struct GreenContext {
  GreenContext() {
    CUdevResource all{};
    CUdevResource part{};
    unsigned parts = 1;
    CUdevResourceDesc description = nullptr;
    OK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevSmResourceSplitByCount(&part, &parts, &all, nullptr, 0, 16));
    OK(cuDevResourceGenerateDesc(&description, &part, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    OK(cuCtxFromGreenCtx(&context, green));
  }
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
};
