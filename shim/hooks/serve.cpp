#include "shim/hooks/serve.h"

#include "config/text.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/interpose/scopes.h"
#include "shim/life/call_stacks.h"
#include "shim/life/reports.h"
#include "shim/life/services.h"

namespace cupool {
namespace {

constinit std::atomic<bool> serving = true;

std::string limit_message(CudaPool& pool, Bytes bytes) {
  const bool device = pool.identity().kind == MemoryKind::device;
  const Budget& budget = pool.pool().budget();
  return "refused " + human_bytes(bytes) +
         (device ? " on device " + std::to_string(pool.identity().device) : " pinned") + ": " +
         human_bytes(budget.held()) + " is in use and " + (device ? "CUPOOL_LIMIT" : "CUPOOL_PINNED_LIMIT") +
         " is " + human_bytes(budget.limit());
}

[[gnu::cold, gnu::noinline]] CUresult refuse(CudaPool& pool, Bytes bytes, const Allocation& allocation) {
  if (allocation.outcome == Outcome::backend_error) return static_cast<CUresult>(allocation.error);
  if (allocation.outcome == Outcome::over_limit) {
    // Programs that probe for the largest block would flood stderr.
    static constinit std::array<std::atomic<bool>, 2> warned{};
    const bool first = !warned.at(static_cast<std::size_t>(pool.identity().kind)).exchange(true);
    log(first ? LogLevel::warn : LogLevel::info, limit_message(pool, bytes));
  }
  report_out_of_memory(bytes > pool.pool().budget().capacity());
  return CUDA_ERROR_OUT_OF_MEMORY;
}

[[gnu::noinline]] CUresult make_ready(CudaPool& pool, const Allocation& allocation, Bytes bytes,
                                      Stream stream) {
  const CUresult ordered = pool.pending().order_after(allocation, stream);
  if (ordered != CUDA_SUCCESS || settings().fill == Fill::none) return ordered;
  // 0xFF reads as NaN in every floating-point format and as -1 in every signed integer.
  return pool.fill(allocation.address, bytes, settings().fill == Fill::zero ? 0x00 : 0xFF, stream.handle);
}

[[gnu::cold, gnu::noinline]] void take_back(CudaPool& pool, Address address) {
  const Claim claim = pool.pool().begin_free(address);
  if (!claim) return;
  if (claim.direct) return pool.pool().give_back_direct(claim);
  pool.pool().defer_free(claim, kContextLane);
}

OpenFree open_claim(CudaPool& pool, Address address) {
  OpenFree open{&pool, pool.pool().begin_free(address)};
  if (!open.claim) pool.pool().count_bad_free(address);
  return open;
}

[[gnu::noinline]] OpenFree open_direct_free(Address address) {
  for (CudaPool* pool = CudaPool::first(); pool != nullptr; pool = pool->next()) {
    pool->context().wait_out_closing();
    if (const Claim claim = pool->pool().begin_free(address)) return {pool, claim};
  }
  return {};
}

}  // namespace

bool stop_serving() { return serving.exchange(false); }

Admission admit() {
  if (!serving.load(std::memory_order_relaxed)) return {};
  if (settings().pool == PoolMode::on) {
    const CUresult verdict = driver_verdict();
    // The verdict has invalidated the capture, so the driver would answer a second call differently.
    if (verdict == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) return {nullptr, verdict};
    if (verdict != CUDA_SUCCESS) return {};
  }
  Context* context = current_context();
  if (context != nullptr) start_services();
  return {context};
}

CUresult serve(CudaPool& pool, Bytes bytes, Stream stream, Address& address) {
  address = 0;
  const Allocation allocation =
      pool.allocate({bytes, settings().stacks ? record_call_stack() : 0, stream.lane});
  if (allocation.outcome != Outcome::ok) return refuse(pool, bytes, allocation);
  if (allocation.freed_at.tick != 0 || settings().fill != Fill::none) {
    if (const CUresult result = make_ready(pool, allocation, bytes, stream); result != CUDA_SUCCESS) {
      take_back(pool, allocation.address);
      return result;
    }
  }
  trace_allocation(pool.identity(), allocation.serial, bytes, stream.handle != nullptr ? stream.lane : 0);
  address = allocation.address;
  return CUDA_SUCCESS;
}

void observe(CudaPool& pool, Bytes bytes, Nanoseconds start, CUresult result, Address address) {
  const Nanoseconds time = monotonic_now() - start;
  try {
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      pool.pool().record_failure({bytes}, Outcome::out_of_memory);
      report_out_of_memory(bytes > pool.pool().budget().capacity());
    }
    if (result != CUDA_SUCCESS) return;
    CudaPool::note_direct_block();
    const Request request{bytes, settings().stacks ? record_call_stack() : 0};
    trace_allocation(pool.identity(), pool.pool().adopt(address, request, time), bytes, 0);
  } catch (const std::bad_alloc&) {
    return;  // The program has its block, which goes uncounted.
  }
}

OpenFree open_free(Address address, MemoryKind kind) {
  CudaPool* pool = pool_holding(address);
  if (pool == nullptr)
    return address != 0 && CudaPool::any_direct_blocks() ? open_direct_free(address) : OpenFree();
  if (pool->identity().kind != kind) {
    pool->pool().count(&Counters::wrong_kind_frees);
    return {pool, {}};
  }
  return open_claim(*pool, address);
}

}  // namespace cupool
