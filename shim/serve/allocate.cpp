#include "shim/serve/allocate.h"

#include "config/text.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/life/call_stacks.h"
#include "shim/life/reports.h"
#include "shim/life/trace_recorder.h"
#include "shim/managed/blocks.h"
#include "shim/memory/direct_blocks.h"
#include "shim/serve/retry.h"
#include "shim/sources/direct_threads.h"

namespace cupool {
namespace {

std::string limit_message(CudaPool& pool, Bytes bytes) {
  const KindTraits& traits = pool.traits();
  const Budget& budget = pool.pool().budget();
  const std::string where =
      traits.on_host ? std::string(traits.name) : "on device " + std::to_string(pool.identity().device);
  return "refused " + human_bytes(bytes) + ' ' + where + ": " + human_bytes(budget.held()) +
         " is in use and " + std::string(traits.prefix) + "LIMIT is " + human_bytes(budget.limit());
}

void report_refusal(CudaPool& pool, Bytes bytes) {
  report_out_of_memory(bytes > pool.pool().budget().capacity());
}

[[gnu::cold, gnu::noinline]] CUresult refuse(CudaPool& pool, Bytes bytes, const Allocation& allocation) {
  if (allocation.outcome == Outcome::source_error) return static_cast<CUresult>(allocation.error);
  if (allocation.outcome == Outcome::over_limit) {
    // Programs that probe for the largest block would flood stderr.
    static constinit PerKind<std::atomic<bool>> warned{};
    const bool first = !warned.at(index_of(pool.identity().kind)).exchange(true);
    log(first ? LogLevel::warn : LogLevel::info, limit_message(pool, bytes));
  }
  report_refusal(pool, bytes);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

[[gnu::noinline]] CUresult make_ready(CudaPool& pool, const Allocation& allocation, Bytes bytes,
                                      Stream stream) {
  const CUresult ordered = pool.pending().order_after(allocation, stream);
  if (ordered != CUDA_SUCCESS || settings().fill == Fill::none) return ordered;
  // 0xFF reads as NaN in every floating-point format and as -1 in every signed integer.
  return pool.eraser().fill({allocation.address, bytes}, settings().fill == Fill::zero ? 0x00 : 0xFF,
                            stream.handle);
}

[[gnu::cold, gnu::noinline]] void take_back(CudaPool& pool, Address address) {
  const Claim claim = pool.pool().begin_free(address);
  if (!claim) return;
  if (claim.direct) return pool.allocator().free(claim);
  pool.pool().defer_free(claim, kContextLane);
}

// A small block of the driver's whose clear is late is set aside, and `attempt` then gives false. No block
// ever goes out with old bytes instead, so this gives up if none of the driver's places can be cleared.
template <typename Attempt>
bool pass_over_old_bytes(Attempt attempt) {
  const Nanoseconds give_up = deadline_in(kLongestWaitForOthers);
  for (bool is_last = false; !is_last;) {
    is_last = monotonic_now() > give_up;
    if (attempt()) return true;
  }
  return false;
}

// A new page needs no clear.
[[gnu::cold, gnu::noinline]] Allocation allocate_despite_a_late_clear(CudaPool& pool, Request request) {
  request.prefers_new_page = true;
  Allocation allocation;
  const auto attempt = [&] {
    allocation = pool.allocate(request);
    return !allocation.direct || note_direct_block(pool, {allocation.address, request.bytes}, true);
  };
  if (pass_over_old_bytes(attempt)) return allocation;
  pool.allocator().count_failure(request, Outcome::out_of_memory);
  return {.outcome = Outcome::out_of_memory, .freed_at = {}};
}

void observe_refusal(CudaPool& pool, Bytes bytes) noexcept {
  try {
    pool.allocator().count_failure({bytes}, Outcome::out_of_memory);
    report_refusal(pool, bytes);
  } catch (const std::bad_alloc&) {
    return;  // The program gets the driver's error all the same.
  }
}

// Counts a block that the driver allocated since `start`. False if it could not be cleared, and is set aside.
bool observe(CudaPool& pool, Range block, Nanoseconds start, bool is_last_resort) {
  const auto [address, bytes] = block;
  const Nanoseconds time = monotonic_now() - start;
  try {
    DriverSource::note_direct_block();
    const Request request{bytes, settings().stacks ? record_call_stack() : 0};
    const std::uint64_t serial = pool.allocator().adopt(address, request, time);
    if (!note_direct_block(pool, block, is_last_resort)) return false;
    if (pool.traits().migrates) note_managed_block(pool, block, serial, false);
    trace_allocation(pool.identity(), serial, bytes, 0);
    return true;
  } catch (const std::bad_alloc&) {
    // The block goes uncounted.
    return note_direct_block(pool, block, is_last_resort);
  }
}

// The driver never refuses a managed block for lack of room. It pages the block in and out instead.
void make_way_for_managed_block(CudaPool& pool, Bytes bytes) {
  CardCaches& card = caches_of(pool.context().device());
  if (bytes <= kLargestSmall || card.broker.releasable() + card.default_pool.kept() == 0) return;
  const Bytes lacking = beyond(bytes, pool.source().available(bytes));
  card.broker.give_back({.bytes = lacking, .is_shortage = true});
}

[[gnu::noinline]] CUresult allocate_in_driver(MemoryKind kind, const DriverAllocation& by_driver,
                                              Address& address) {
  return retry_for({.on_host = traits_of(kind).on_host}, [&] { return by_driver(address); });
}

[[gnu::noinline]] Served allocate_directly(CudaPool& pool, Bytes bytes, Reason reason,
                                           const DriverAllocation& by_driver) {
  if (pool.traits().migrates) make_way_for_managed_block(pool, bytes);
  DirectThreads::note(bytes);
  Served served{.address = std::nullopt, .reason = reason};
  const auto attempt = [&](bool is_last_resort) {
    const Nanoseconds start = monotonic_now();
    Address address = 0;
    served.result = allocate_in_driver(pool.identity().kind, by_driver, address);
    return served.result != CUDA_SUCCESS || observe(pool, {address, bytes}, start, is_last_resort);
  };
  const bool is_late = pool.direct_clearer().keeps_blocks() || !attempt(false);
  if (is_late && !pass_over_old_bytes([&] { return attempt(true); })) served = {CUDA_ERROR_OUT_OF_MEMORY, 0};
  if (served.result == CUDA_ERROR_OUT_OF_MEMORY) observe_refusal(pool, bytes);
  return served;
}

Served allocate_in_pool(CudaPool& pool, Bytes bytes, Stream stream) {
  const Request request{bytes, settings().stacks ? record_call_stack() : 0, stream.lane};
  const bool is_late = pool.direct_clearer().keeps_blocks();
  Allocation allocation = is_late ? Allocation() : pool.allocate(request);
  if (is_late || (allocation.direct && !note_direct_block(pool, {allocation.address, bytes}, false)))
    allocation = allocate_despite_a_late_clear(pool, request);
  act_on_violations(pool.pool());
  if (allocation.outcome != Outcome::ok) return {refuse(pool, bytes, allocation), 0};
  // A block that comes straight from a free on a stream has not been cleared.
  if (allocation.freed_at.tick != 0 || settings().fill == Fill::poison) {
    if (const CUresult result = make_ready(pool, allocation, bytes, stream); result != CUDA_SUCCESS) {
      take_back(pool, allocation.address);
      return {result, 0};
    }
  }

  const Reason missed_because = allocation.missed_because;
  if (pool.traits().migrates)
    note_managed_block(pool, {allocation.address, bytes}, allocation.serial, missed_because == Reason::none);
  trace_allocation(pool.identity(), allocation.serial, bytes, stream.handle != nullptr ? stream.lane : 0);
  return {CUDA_SUCCESS, allocation.address, missed_because};
}

template <typename Allocate>
Served timed(const CudaPool& pool, Bytes bytes, Allocate allocate) {
  const Timing timing(way_of(pool.identity().kind));
  const Served served = allocate();
  const Nanoseconds time = timing.end_pooled();
  if (served.reason != Reason::none && served.result == CUDA_SUCCESS) count(served.reason, {1, bytes, time});
  return served;
}

}  // namespace

Served serve(CudaPool& pool, Bytes bytes, Stream stream) {
  return timed(pool, bytes, [&] { return allocate_in_pool(pool, bytes, stream); });
}

Served allocate(Bytes bytes, MemoryKind kind, unsigned host_flags, const DriverAllocation& by_driver) {
  const Admission admission = bytes != 0 ? admit() : Admission();
  if (admission.refusal != CUDA_SUCCESS) return {admission.refusal, 0};
  CudaPool* pool =
      admission.context != nullptr ? pool_to_serve(*admission.context, kind, host_flags) : nullptr;
  if (Address unused = 0; pool == nullptr) return {allocate_in_driver(kind, by_driver, unused), std::nullopt};
  const bool observes = settings().pool == PoolMode::observe;
  const Reason reason = observes ? Reason::none : reason_not_to_pool(*pool, bytes);
  if (!observes && reason == Reason::none) return serve(*pool, bytes, {nullptr, kContextLane});
  return timed(*pool, bytes, [&] { return allocate_directly(*pool, bytes, reason, by_driver); });
}

}  // namespace cupool
