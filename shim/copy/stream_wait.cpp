#include "shim/copy/stream_wait.h"

#include <sched.h>

#include "pool/base/spin_lock.h"
#include "shim/copy/copy_use.h"

namespace cupool {
namespace {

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
  return copy.direction == Direction::to_host ? fetch_a_byte(copy, order)
                                              : poll_stream(context, order.stream);
}

bool is_idle(CUstream stream) {
  // An idle stream passes an event within this time.
  const Nanoseconds deadline = deadline_in(std::chrono::microseconds(30));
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
  static constinit thread_local char byte = 0;
  const auto [stream, blocking] = order;
  const Address from = copy.device.base;
  const auto& fetch = stream == CU_STREAM_PER_THREAD ? driver::cuMemcpyDtoH_v2_ptds : driver::cuMemcpyDtoH_v2;
  return (blocking ? fetch(&byte, from, 1) : driver::cuMemcpyDtoHAsync_v2(&byte, from, 1, stream)) ==
         CUDA_SUCCESS;
}

}  // namespace cupool
