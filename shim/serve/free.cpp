#include "shim/serve/free.h"

#include <memory>

#include "shim/base/activity.h"
#include "shim/base/process.h"
#include "shim/interpose/scopes.h"
#include "shim/life/trace_recorder.h"
#include "shim/managed/blocks.h"
#include "shim/memory/direct_blocks.h"
#include "shim/memory/free_modes.h"
#include "shim/memory/sync_memops.h"

namespace cupool {
namespace {

// A free of an address that cupool knows, or a null pool for one that it does not.
struct OpenFree {
  CudaPool* pool = nullptr;
  Claim claim;  // Empty if the free is a misuse, which has been counted.
};

OpenFree open_claim(CudaPool& pool, Address address) {
  OpenFree open{&pool, pool.pool().begin_free(address)};
  if (!open.claim) pool.pool().count_bad_free(address);
  return open;
}

[[gnu::noinline]] OpenFree open_direct_free(Address address, MemoryKind kind) {
  OpenFree open;
  open.pool = find_pool([&](CudaPool& pool) {
    // The driver refuses the wrong kind of free by itself.
    if (pool.traits().on_host != traits_of(kind).on_host) return false;
    open.claim = pool.pool().begin_free(address);
    // Only the block's own context is waited for. If that dies, the claim dies with it.
    if (open.claim && pool.context().wait_out_closing()) {
      pool.pool().cancel_free(open.claim);
      open.claim = pool.pool().begin_free(address);
    }
    return static_cast<bool>(open.claim);
  });
  return open;
}

OpenFree open_free(Address address, MemoryKind kind) {
  CudaPool* pool = pool_holding(address);
  if (pool == nullptr)
    return address != 0 && DriverSource::any_direct_blocks() ? open_direct_free(address, kind) : OpenFree();
  // One call frees both device and managed memory.
  if (pool->traits().on_host != traits_of(kind).on_host) {
    pool->pool().count(&Counters::wrong_kind_frees);
    return {pool, {}};
  }
  return open_claim(*pool, address);
}

// The block may have been from one of the driver's default pools.
void note_unpooled_free() {
  DefaultPool::for_each([](DefaultPool& pool) { pool.note_free(); });
}

// The end of every free of a block that cupool knows. After an error the block is still live.
CUresult close_free(const OpenFree& open, CUresult result, Lane stream = 0) {
  if (result != CUDA_SUCCESS) return result;
  if ((open.claim.flags & kSyncMemops) != 0) drop_sync_memops(open.claim.address, open.claim.serial);
  if (open.pool->traits().migrates) drop_managed_block(open.claim);
  trace_free(open.pool->identity(), open.claim.serial, stream);
  act_on_violations(open.pool->pool());
  return result;
}

CUresult refuse(const OpenFree& open, CUresult error) {
  open.pool->pool().cancel_free(open.claim);
  return error;
}

[[gnu::noinline]] CUresult free_direct(const OpenFree& open, bool on_stream, const DriverFree& by_driver) {
  const auto& [pool, claim] = open;
  const Nanoseconds start = monotonic_now();
  CUresult result = prepare_direct_free(*pool, {claim.address, claim.requested}, on_stream);
  if (result == CUDA_SUCCESS) result = by_driver(claim.address);
  if (result != CUDA_SUCCESS) return refuse(open, result);
  finish_direct_free(claim.address);
  if (!on_stream) pool->direct_clearer().make_real_frees();
  pool->pool().finish_free(claim, monotonic_now() - start);
  pool->cache().broker().note_return();
  // Beside other contexts, only a free of the program's can take managed segments with it.
  if (!on_stream && pool->traits().migrates) pool->cache().trim(Urgency::in_free);
  return result;
}

// For what an event cannot cover, such as another context's stream.
CUresult free_in_callback(const OpenFree& open, CUstream stream) {
  std::unique_ptr<OpenFree> held(new (std::nothrow) OpenFree(open));
  if (held == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto finish = [](void* argument) {
    const std::unique_ptr<OpenFree> reached(static_cast<OpenFree*>(argument));
    reached->pool->pool().finish_free(reached->claim, 0);
  };
  const CUresult result = driver::cuLaunchHostFunc(stream, finish, held.get());
  if (result == CUDA_SUCCESS) std::ignore = held.release();
  return result;
}

CUresult free_synchronously(const OpenFree& open, const DriverFree& by_driver) {
  if (open.pool->traits().migrates && !note_managed_free(open.claim) && !open.claim.direct)
    open.pool->pool().seal_segment_at(open.claim.address);
  // Between two parts of another thread's copy, the context looks idle.
  if (StreamHold::any()) StreamHold::wait_for_present_holds({nullptr, open.pool->context().handle()});
  if (open.claim.direct) return close_free(open, free_direct(open, false, by_driver));
  const CUresult result = finish_synchronous_free(*open.pool, open.claim);
  if (result == CUDA_SUCCESS) open.pool->clearing().start_if_due();
  return close_free(open, result);
}

CUresult free_in_stream_order(const OpenFree& open, CUstream handle, const DriverFree& by_driver) {
  if (open.claim.direct) return close_free(open, free_direct(open, true, by_driver));

  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  CUresult result = driver::cuStreamIsCapturing(handle, &capture);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    // A graph can free only what a graph allocated.
    open.pool->pool().cancel_free(open.claim);
    return by_driver(kNowhere);
  }
  if (result == CUDA_SUCCESS && (open.claim.flags & kStreamOrdered) == 0) result = driver_verdict();
  if (result == CUDA_SUCCESS && open.pool->traits().migrates) result = CUDA_ERROR_NOT_SUPPORTED;
  const auto stream = stream_in(open.pool->context(), handle);
  const bool by_event = result == CUDA_SUCCESS && stream && (open.claim.flags & kExported) == 0 &&
                        open.pool->pending().free_on_stream(open.claim, *stream);
  if (result == CUDA_SUCCESS && !by_event) result = free_in_callback(open, handle);
  return result == CUDA_SUCCESS ? close_free(open, result, stream ? stream->lane : 0) : refuse(open, result);
}

template <typename Free>
CUresult timed(const OpenFree& open, Free free) {
  const Timing timing(way_of(open.pool->identity().kind));
  const CUresult result = free();
  timing.end_pooled();
  return result;
}

}  // namespace

CUresult free_block(Address address, MemoryKind kind, const DriverFree& by_driver) {
  const OpenFree open = open_free(address, kind);
  if (open.pool == nullptr) {
    if (address == 0 || kind == MemoryKind::pinned) return by_driver(address);
    // While cupool serves, it knows every other kind of block that this call can free.
    const Timing timing(Way::stream_ordered);
    const CUresult result = by_driver(address);
    if (result == CUDA_SUCCESS) timing.end(1, 0);
    note_unpooled_free();
    return result;
  }
  if (!open.claim) return by_driver(kNowhere);
  return timed(open, [&] { return free_synchronously(open, by_driver); });
}

CUresult free_block_on_stream(Address address, CUstream handle, const DriverFree& by_driver) {
  if (StreamHold::any()) StreamHold::wait_for_present_holds(destination_of(handle));
  const OpenFree open = open_free(address, MemoryKind::device);
  if (open.pool == nullptr) {
    const CUresult result = counted(Way::stream_ordered, 0, [&] { return by_driver(address); });
    note_unpooled_free();
    return result;
  }
  if (!open.claim) return by_driver(kNowhere);
  return timed(open, [&] { return free_in_stream_order(open, handle, by_driver); });
}

void note_synchronization() {
  for_each_pool([](CudaPool& pool) {
    if (!pool.pending().any()) return;
    pool.pending().settle(Effort::poll);
    pool.cache().trim(Urgency::quietly);
  });
  DefaultPool::for_each([](DefaultPool& pool) { pool.note_synchronization(); });
}

}  // namespace cupool
