// Kernels, copies and callbacks. The kernels are host versions of those in tests/support/kernels.h.
#include <sys/mman.h>

#include <atomic>
#include <cstring>

#include "tests/sim/control.h"
#include "tests/sim/model.h"

using namespace sim;

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array<std::string_view, 7> kKernels{"spin", "delay",  "fault",  "verify",
                                                   "hog",  "toggle", "nothing"};
constexpr std::array<std::size_t, kKernels.size()> kParameters{1, 1, 0, 4, 1, 3, 0};
// What a module needs on the device while it loads.
constexpr std::size_t kModuleBytes = 8 << 20;

std::atomic_ref<std::uint32_t> word_at(CUdeviceptr address) {
  return std::atomic_ref(*reinterpret_cast<std::uint32_t*>(pointer_to(address)));
}

void toggle_bytes(char* data, std::size_t size, unsigned char bits) {
  // Blocks are aligned, and whole words are faster.
  auto* words = reinterpret_cast<std::uint64_t*>(data);
  for (std::size_t at = 0; at < size / 8; ++at) words[at] ^= bits * 0x0101'0101'0101'0101U;
  for (std::size_t at = size / 8 * 8; at < size; ++at) data[at] = static_cast<char>(data[at] ^ bits);
}

Work kernel_work(std::string_view name, Context* context, void** arguments) {
  const auto argument = [&](int at) { return *static_cast<std::uint64_t*>(arguments[at]); };
  if (name == "spin") return [flag = argument(0)] { return word_at(flag).load() != 0; };
  if (name == "hog") {
    return [context, flag = argument(0), running = false]() mutable {
      const bool done = word_at(flag).load() != 0;
      context->hogs += static_cast<int>(!done) - static_cast<int>(std::exchange(running, !done));
      return done;
    };
  }
  if (name == "nothing") return [] { return true; };
  if (name == "delay") return lasting(std::chrono::nanoseconds(argument(0)));
  if (name == "fault")
    return [context] { return (context->fault = CUDA_ERROR_LAUNCH_FAILED) != CUDA_SUCCESS; };
  if (name == "toggle") {
    return touching(context, argument(0), argument(1),
                    [data = argument(0), size = argument(1), bits = argument(2)] {
                      toggle_bytes(pointer_to(data), size, static_cast<unsigned char>(bits));
                    });
  }
  return touching(context, argument(0), argument(1) * 4,
                  [data = argument(0), words = argument(1), value = argument(2), errors = argument(3)] {
                    const auto* first = reinterpret_cast<const std::uint32_t*>(pointer_to(data));
                    word_at(errors) += static_cast<std::uint32_t>(static_cast<std::ptrdiff_t>(words) -
                                                                  std::count(first, first + words, value));
                  });
}

// The hardware knows only the driver's mappings, so work can reach past an allocation.
bool is_mapped(CUdeviceptr address, std::size_t size) {
  const auto after = world().allocations.upper_bound(address);
  if (after == world().allocations.begin()) return false;
  const auto& [base, allocation] = *std::prev(after);
  const bool imported = allocation.kind == Kind::imported;
  return imported ? pointer_to(address + size) <= allocation.mapping->base + allocation.mapping->size
                  : is_allocated(address, size);
}

// Whole private pages are dropped instead, so that clearing a large block costs the host no memory.
void fill_bytes(CUdeviceptr address, unsigned char value, std::size_t size) {
  const Allocation& allocation = allocation_at(address)->second;
  const bool is_private = !allocation.on_host() && allocation.mapping->file < 0;
  const std::size_t dropped = value == 0 && is_private && address % kPage == 0 ? size / kPage * kPage : 0;
  madvise(pointer_to(address), dropped, MADV_DONTNEED);
  std::memset(pointer_to(address + dropped), value, size - dropped);
}

CUresult queue_access(const char* name, CUstream stream, CUdeviceptr address, std::size_t size,
                      std::function<void()> action) {
  const Call call(name, kContext | kHealth);
  if (call.refusal() != CUDA_SUCCESS) return call.refusal();
  const bool makes_stream = stream == CU_STREAM_PER_THREAD &&
                            !world().default_streams.contains({current_owner(), std::this_thread::get_id()});
  if (makes_stream && current_device().used() == world().capacity) return CUDA_ERROR_OUT_OF_MEMORY;
  SIM_WORK_QUEUE(stream);
  if (size == 0) return CUDA_SUCCESS;
  if (!is_allocated(address, size)) return CUDA_ERROR_INVALID_VALUE;
  if (!queue->capture) wait_for_a_connection(queue);
  follow_blocking_streams(queue);
  static const std::chrono::microseconds time_slice(setting("SIM_TIME_SLICE_US", 0));
  if (time_slice.count() != 0) enqueue(queue, lasting(time_slice));
  // A fill of this size is a kernel, and needs room on the GPU.
  if (size >= 16 << 10) enqueue(queue, [context = queue->context] { return context->hogs == 0; });
  enqueue(queue, touching(queue->context, address, size, std::move(action)));
  return CUDA_SUCCESS;
}

CUresult describe_parameter(const char* name, const void* handle, bool as_kernel, std::size_t number,
                            std::size_t* offset, std::size_t* size) {
  const Call call(name, kNothing);
  const auto* kernel =
      std::ranges::find(kKernels, handle, [](const auto& each) -> const void* { return &each; });
  if (kernel == kKernels.end() || as_kernel != (setting("SIM_KERNEL_HANDLES", 0) != 0))
    return CUDA_ERROR_INVALID_HANDLE;
  if (number >= kParameters.at(static_cast<std::size_t>(kernel - kKernels.begin())))
    return CUDA_ERROR_INVALID_VALUE;
  *size = sizeof(std::uint64_t);
  *offset = number * *size;
  return CUDA_SUCCESS;
}

}  // namespace

Work sim::lasting(std::chrono::nanoseconds length) {
  return [length, end = std::optional<Clock::time_point>()]() mutable {
    if (!end) end = Clock::now() + length;
    return Clock::now() >= *end;
  };
}

bool sim::is_allocated(CUdeviceptr address, std::size_t size) {
  const auto found = allocation_at(address);
  return found != world().allocations.end() && address + size <= found->first + found->second.size;
}

// Memory that has gone by the time the work runs is a fault, as on a GPU.
Work sim::touching(Context* context, CUdeviceptr address, std::size_t size, std::function<void()> action) {
  // Managed pages move as soon as the work is queued, so that tests need not wait for it.
  if (const auto found = allocation_at(address);
      found != world().allocations.end() && found->second.kind == Kind::managed) {
    found->second.mapping->has_managed_pages = true;
    move_pages(address, size, true);
  }
  return [=, action = std::move(action)] {
    const bool mapped = is_mapped(address, size);
    if (mapped) action();
    if (!mapped) context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    return true;
  };
}

CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  SIM_ENTER(kContext | kHealth);
  *module = handle_for<CUmodule>(1);
  const std::size_t used = current_device().used();
  return used + kModuleBytes <= world().capacity ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  *function = reinterpret_cast<CUfunction>(const_cast<std::string_view*>(std::ranges::find(kKernels, name)));
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, std::size_t number, std::size_t* offset, std::size_t* size) {
  return describe_parameter(__func__, function, false, number, offset, size);
}

CUresult cuKernelGetParamInfo(CUkernel kernel, std::size_t number, std::size_t* offset, std::size_t* size) {
  return describe_parameter(__func__, kernel, true, number, offset, size);
}

// The grid's width stands for the MiB of local memory that the launch needs, beyond the first. A height above
// 1 is the error that it gives without them.
CUresult cuLaunchKernel(CUfunction function, unsigned width, unsigned height, unsigned /*z*/,
                        unsigned /*threads_x*/, unsigned /*threads_y*/, unsigned /*threads_z*/,
                        unsigned /*shared*/, CUstream stream, void** arguments, void** extra) {
  if (function == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (reinterpret_cast<std::uintptr_t>(function) == kSimInstantKernel) return CUDA_SUCCESS;
  SIM_ENTER(kHealth | kNoFreeWaiting);
  SIM_WORK_QUEUE(stream);
  const std::size_t used = world().devices.at(static_cast<std::size_t>(queue->context->device)).used();
  if (used + (std::size_t{width - 1} << 20) > world().capacity)
    return height > 1 ? static_cast<CUresult>(height) : CUDA_ERROR_OUT_OF_MEMORY;
  follow_blocking_streams(queue);
  // The tests give the buffer's pointer first.
  std::array<void*, 4> in_buffer{};
  for (std::size_t at = 0; extra != nullptr && at < in_buffer.size(); ++at)
    in_buffer.at(at) = static_cast<std::uint64_t*>(extra[1]) + at;
  enqueue(queue, kernel_work(*reinterpret_cast<std::string_view*>(function), queue->context,
                             extra != nullptr ? in_buffer.data() : arguments));
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* shape, CUfunction function, void** arguments, void** extra) {
  return cuLaunchKernel(function, shape->gridDimX, shape->gridDimY, 1, 1, 1, 1, 0, shape->hStream, arguments,
                        extra);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  SIM_ENTER(kHealth);
  SIM_QUEUE(stream);
  follow_blocking_streams(queue);
  enqueue(queue, [=] {
    std::thread([=] {
      this_thread.in_callback = true;
      function(argument);
    }).join();
    return true;
  });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, std::size_t size, CUstream stream) {
  return queue_access(__func__, stream, address, size, [=] { fill_bytes(address, value, size); });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, std::size_t size) {
  return cuMemsetD8Async(address, value, size, nullptr);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, std::size_t words, CUstream stream) {
  const auto fill = [=] { std::fill_n(reinterpret_cast<std::uint32_t*>(pointer_to(address)), words, value); };
  return queue_access(__func__, stream, address, words * 4, fill);
}

CUresult cuMemsetD2D8Async(CUdeviceptr address, std::size_t pitch, unsigned char value, std::size_t width,
                           std::size_t rows, CUstream stream) {
  return queue_access(__func__, stream, address, (rows - 1) * pitch + width, [=] {
    for (std::size_t row = 0; row < rows; ++row) std::memset(pointer_to(address + row * pitch), value, width);
  });
}

CUresult cuMemsetD2D8(CUdeviceptr address, std::size_t pitch, unsigned char value, std::size_t width,
                      std::size_t rows) {
  return cuMemsetD2D8Async(address, pitch, value, width, rows, nullptr);
}
