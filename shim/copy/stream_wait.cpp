#include "shim/copy/stream_wait.h"

#include <sched.h>

#include "pool/base/spin_lock.h"
#include "shim/copy/copy_use.h"
#include "shim/copy/description.h"
#include "shim/sync/submission_gate.h"

namespace cupool {
namespace {

struct Wait {
  const Context* context = nullptr;
  CUstream stream = nullptr;
  bool blocking = false;
  Direction direction = Direction::to_device;
  std::uint64_t generation = 0;  // From before it began.

  bool operator==(const Wait&) const = default;
};
constinit thread_local Wait last_wait;

// A synchronization would print and empty the program's memory pools, which an Async copy does not. A
// byte from the device would queue behind other downloads, and one to it behind other kernels.
bool poll_stream(Context& context, CUstream stream) {
  // About what the driver takes to wake a thread that sleeps.
  constexpr std::chrono::microseconds kNap(50);
  const unsigned life = context.life();
  // The event dies with its context. Nothing is held between calls, where a handler may exit or jump away.
  const auto call = [&](const auto& function, auto... arguments) {
    const CopyUse use(context, true);
    return use && context.life() == life ? function(arguments...) : CUDA_ERROR_CONTEXT_IS_DESTROYED;
  };
  unsigned flags = 0;
  CUevent event = nullptr;
  if (driver::cuCtxGetFlags(&flags) != CUDA_SUCCESS ||
      call(driver::cuEventCreate, &event, unsigned{CU_EVENT_DISABLE_TIMING}) != CUDA_SUCCESS)
    return false;
  CUresult result = call(driver::cuEventRecord, event, stream);
  while (result == CUDA_SUCCESS && (result = call(driver::cuEventQuery, event)) == CUDA_ERROR_NOT_READY) {
    result = CUDA_SUCCESS;
    if (sleeps_while_waiting(flags)) {
      nap(kNap);
    } else {
      sched_yield();
    }
  }
  call(driver::cuEventDestroy_v2, event);
  return result == CUDA_SUCCESS;
}

}  // namespace

bool wait_for_earlier_work(Context& context, const Copy& copy, CopyOrder order) {
  if (order.is_batch) {
    // The driver's batch waits for its stream only if a copy in it is this large.
    constexpr Bytes kSmallestThatWaits = 64 * kMiB;
    return copy.extent.bytes() >= kSmallestThatWaits ? poll_stream(context, order.stream)
                                                     : is_idle(order.stream);
  }
  const Wait wait{&context, order.stream, order.blocking, copy.direction, Submission::generation()};
  const bool waited = copy.direction == Direction::to_host ? fetch_a_byte(copy, order)
                      : order.is_buffered                  ? is_idle(order.stream)
                                                           : poll_stream(context, order.stream);
  if (waited) last_wait = wait;
  return waited;
}

bool has_just_waited(const Context& context, const Copy& copy, CopyOrder order) {
  const RelaxedCapture relaxed;
  // The query finds work that has passed no hook.
  return last_wait ==
             Wait{&context, order.stream, order.blocking, copy.direction, Submission::generation()} &&
         driver::cuStreamQuery(order.stream) == CUDA_SUCCESS;
}

bool is_idle(CUstream stream, std::chrono::nanoseconds patience) {
  const Nanoseconds deadline = deadline_in(patience);
  const RelaxedCapture relaxed;
  CUevent event = nullptr;
  if (driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return false;
  CUresult result = driver::cuEventRecord(event, stream);
  if (result == CUDA_SUCCESS) {
    do {
      result = driver::cuEventQuery(event);
    } while (result == CUDA_ERROR_NOT_READY && monotonic_now() < deadline);
  }
  driver::cuEventDestroy_v2(event);
  return result == CUDA_SUCCESS;
}

bool fetch_a_byte(const Copy& copy, CopyOrder order) {
  // An element has at most four channels of four bytes.
  static constinit thread_local std::array<char, 16> fetched{};
  const auto [stream, blocking, is_batch, is_buffered] = order;
  if (copy.array != nullptr) {
    const Copy first{Direction::to_host, {}, copy.device, {copy.element_bytes}, copy.array};
    const CUDA_MEMCPY3D box = describe(first, as_address(fetched.data()));
    const auto& fetch = stream == CU_STREAM_PER_THREAD ? driver::cuMemcpy3D_v2_ptds : driver::cuMemcpy3D_v2;
    return (blocking ? fetch(&box) : driver::cuMemcpy3DAsync_v2(&box, stream)) == CUDA_SUCCESS;
  }
  const Address from = copy.device.base;
  const auto& fetch = stream == CU_STREAM_PER_THREAD ? driver::cuMemcpyDtoH_v2_ptds : driver::cuMemcpyDtoH_v2;
  return (blocking ? fetch(fetched.data(), from, 1)
                   : driver::cuMemcpyDtoHAsync_v2(fetched.data(), from, 1, stream)) == CUDA_SUCCESS;
}

}  // namespace cupool
