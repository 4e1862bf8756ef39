#include "shim/memory/free_modes.h"

#include "shim/base/process.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/managed_hints.h"
#include "shim/sources/direct_threads.h"
#include "shim/sources/managed_source.h"
#include "shim/sync/captures.h"
#include "shim/sync/contexts.h"

namespace cupool {
namespace {

CUresult refuse(CudaPool& pool, const Claim& claim, CUresult error) {
  pool.pool().cancel_free(claim);
  return error;
}

CUresult free_after_wait(CudaPool& pool, const Claim& claim) {
  const std::uint64_t clears = pool.clearing().queued();
  const std::uint64_t work_before = Submission::generation();
  const Waited waited = wait_for_users(pool);
  if (waited.result != CUDA_SUCCESS) {
    const CUresult verdict = driver_verdict();
    return refuse(pool, claim, verdict != CUDA_SUCCESS ? verdict : waited.result);
  }
  pool.context().clear_pause().note_barrier(work_before, Submission::generation(), waited.time);
  pool.clearing().finish(clears);
  if ((claim.flags & kHinted) != 0) undo_hints(claim);
  if (pool.pool().finish_free(claim, waited.time)) pool.cache().trim(Urgency::in_free);
  return CUDA_SUCCESS;
}

CUresult free_later(CudaPool& pool, const Claim& claim, bool close_batch_now, Urgency urgency) {
  const Backlog backlog = pool.pool().defer_free(claim, kContextLane).backlog;
  if (!close_batch_now && backlog == Backlog::none) return CUDA_SUCCESS;
  pool.pending().close_batch();
  pool.pending().poll();
  if (backlog == Backlog::too_long) pool.pending().settle(Effort::reorder);
  pool.cache().trim(urgency);
  return CUDA_SUCCESS;
}

// The segment has to go back through a real free. That is the program's free, so nothing waits twice.
[[gnu::noinline]] std::optional<CUresult> free_with_segment(CudaPool& pool, const Claim& claim) {
  if (pool.context().has_peers() || !pool.cache().has_to_release(claim)) return std::nullopt;
  if (const CUresult verdict = driver_verdict(); verdict != CUDA_SUCCESS) return refuse(pool, claim, verdict);
  const auto [freed, waited] = pool.cache().free_by_release(claim);
  if (!freed) return std::nullopt;
  if ((claim.flags & kHinted) != 0) drop_hints(claim);
  if (!waited) return pool.context().barrier().wait().result;
  pool.cache().trim(Urgency::in_free);
  return CUDA_SUCCESS;
}

// Every context can reach managed memory, and only a real free knows which of them to wait for.
CUresult wait_through_real_managed_free(const CudaPool& pool) {
  const NoCancellation uncancelled;
  const RelaxedCapture relaxed;
  const CurrentContext current(pool.context().handle());
  CUdeviceptr byte = 0;
  DirectThreads::note(1);
  const CUresult result = current.call(driver::cuMemAllocManaged, &byte, 1U,
                                       ManagedSource::attach_flags(pool.identity().host_flags));
  return result == CUDA_SUCCESS ? driver::cuMemFree_v2(byte) : result;
}

}  // namespace

Waited wait_for_users(CudaPool& pool) {
  Context& context = pool.context();
  const bool any_pending =
      pool.pending().any() || (settings().free != FreeMode::wait && pool.pool().pending().bytes != 0);
  Waited waited = any_pending ? pool.pending().drain() : context.barrier().wait();
  if (waited.result == CUDA_SUCCESS && pool.traits().migrates && several_live_contexts())
    waited.result = wait_through_real_managed_free(pool);
  if (waited.result == CUDA_SUCCESS && !pool.traits().on_host) waited.time += context.wait_for_peers();
  return waited;
}

CUresult finish_synchronous_free(CudaPool& pool, const Claim& claim) {
  const bool capturing = capture_possible();
  const bool ordinary = (claim.flags & kExported) == 0 && !capturing && !pool.traits().migrates;
  const FreeMode mode = ordinary ? pool.context().free_mode() : FreeMode::wait;
  // The driver does not wait when it frees stream-ordered memory.
  const bool stream_ordered =
      ordinary && (claim.flags & kStreamOrdered) != 0 && Barrier::has_context_events();
  const Urgency urgency = stream_ordered ? Urgency::quietly : Urgency::in_free;

  if (claim.is_last && !stream_ordered && pool.sink().release_waits()) {
    if (const std::optional<CUresult> result = free_with_segment(pool, claim)) return *result;
  }
  if (mode == FreeMode::defer) return free_later(pool, claim, false, urgency);

  // A barrier on the caller's own context meets the same errors as the verdict.
  if (capturing || stream_ordered || several_contexts()) {
    if (const CUresult verdict = driver_verdict(); verdict != CUDA_SUCCESS)
      return refuse(pool, claim, verdict);
  }
  const bool fenced = mode == FreeMode::fence && pool.context().barrier().fence();
  if (!fenced && !stream_ordered) return free_after_wait(pool, claim);
  // A fence does not stop the host from writing.
  if (!fenced || pool.traits().host_visible) return free_later(pool, claim, true, urgency);
  if (pool.pool().finish_free(claim, 0)) pool.cache().trim(urgency);
  return CUDA_SUCCESS;
}

}  // namespace cupool
