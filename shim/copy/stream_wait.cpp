#include "shim/copy/stream_wait.h"

#include <sched.h>

#include "pool/base/spin_lock.h"
#include "shim/copy/copy_use.h"
#include "shim/sync/capture_search.h"
#include "shim/sync/submission_gate.h"

namespace cupool {
namespace {

// A query of the legacy stream covers the blocking streams, but a query of one of those does not cover the
// legacy stream. So a blocking stream passes only while the others are idle too.
bool follows_no_work(CUstream stream) {
  return stream == CU_STREAM_LEGACY || is_non_blocking(stream) ||
         driver::cuStreamQuery(CU_STREAM_LEGACY) == CUDA_SUCCESS;
}

// Queries queue nothing. An event, or a byte to the device, could land behind other streams' kernels on a
// shared connection. A byte from the device would queue behind other downloads. A synchronization would
// print, and empty the program's memory pools, which an Async copy does not.
bool poll_stream(Context& context, CUstream stream) {
  // About what the driver takes to wake a thread that sleeps.
  constexpr std::chrono::microseconds kNap(50);
  unsigned flags = 0;
  if (driver::cuCtxGetFlags(&flags) != CUDA_SUCCESS) return false;
  const unsigned life = context.life();
  const Destination ours = destination_of(stream);
  const std::uint64_t calls_before = Submission::finished_by_others();
  for (;;) {
    {
      // Nothing is held between queries, where a signal handler may exit or jump away.
      const CopyUse use(context, true);
      if (!use || context.life() != life) return false;
      if (const CUresult result = driver::cuStreamQuery(stream); result != CUDA_ERROR_NOT_READY)
        return result == CUDA_SUCCESS && follows_no_work(stream);
    }
    // Another thread could keep the stream from ever being idle.
    if (Submission::finished_by_others() != calls_before && Submission::another_thread_last_used(ours))
      return false;
    if (sleeps_while_waiting(flags)) {
      nap(kNap);
    } else {
      sched_yield();
    }
  }
}

}  // namespace

bool wait_for_earlier_work(Context& context, const Copy& copy, CopyOrder order) {
  return copy.direction == Direction::to_host ? fetch_a_byte(copy, order)
                                              : poll_stream(context, order.stream);
}

bool is_idle(CUstream stream) {
  return driver::cuStreamQuery(stream) == CUDA_SUCCESS && follows_no_work(stream);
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
