#include "shim/hooks/serve.h"

#include "config/text.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/interpose/scopes.h"
#include "shim/life/call_stacks.h"
#include "shim/life/neighbours.h"
#include "shim/life/reports.h"
#include "shim/life/services.h"
#include "shim/memory/forks.h"
#include "shim/memory/ipc_handle.h"

namespace cupool {
namespace {

constinit std::atomic<bool> serving = true;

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
  return pool.source().fill(allocation.address, bytes, settings().fill == Fill::zero ? 0x00 : 0xFF,
                            stream.handle);
}

[[gnu::cold, gnu::noinline]] void take_back(CudaPool& pool, Address address) {
  const Claim claim = pool.pool().begin_free(address);
  if (!claim) return;
  if (claim.direct) return pool.allocator().free(claim);
  pool.pool().defer_free(claim, kContextLane);
}

// A new page needs no clear. If none can be had, the driver's places that hold old bytes are set aside one by
// one, and they come back once the late clear has finished. No block ever goes out with old bytes instead.
[[gnu::cold, gnu::noinline]] Allocation allocate_despite_a_late_clear(CudaPool& pool, Request request) {
  request.prefers_new_page = true;
  using enum DirectClearer::Attempt;
  Allocation allocation;
  const auto attempt = [&] {
    allocation = pool.allocate(request);
    if (allocation.outcome == Outcome::out_of_memory) return ran_out;
    return !allocation.direct || note_direct_block(pool, {allocation.address, request.bytes}, true)
               ? done
               : set_aside;
  };
  if (pool.direct_clearer().persist(attempt)) return allocation;
  pool.allocator().count_failure(request, Outcome::out_of_memory);
  return {.outcome = Outcome::out_of_memory, .freed_at = {}};
}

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

[[gnu::cold, gnu::noinline]] void log_first_violations(Pool& pool) {
  static constinit std::atomic<bool> logged = false;
  const std::vector<std::string> violations = pool.take_violations();
  if (violations.empty() || logged.exchange(true)) return;
  log_violations(violations);
  end_if_strict(kExitInconsistent);
}

}  // namespace

bool stop_serving() { return serving.exchange(false); }

Context* context_to_serve() {
  Context* context = serving.load(std::memory_order_relaxed) ? current_context() : nullptr;
  if (context != nullptr) start_services();
  return context;
}

Admission admit() {
  if (!serving.load(std::memory_order_relaxed)) return {};
  if (settings().pool == PoolMode::on) {
    const CUresult verdict = driver_verdict();
    // The verdict has invalidated the capture, so the driver would answer a second call differently.
    if (verdict == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) return {nullptr, verdict};
    if (verdict != CUDA_SUCCESS) return {};
  }
  return {context_to_serve()};
}

CudaPool* pool_to_serve(Context& context, MemoryKind kind, unsigned host_flags) {
  const PoolIdentity identity = identity_for(context, kind, host_flags);
  if (CudaPool* pool = find_pool(context, identity)) return pool;
  const bool pooling = settings().pool == PoolMode::on;
  if (pooling && traits_of(kind).exportable && settings().carve &&
      check_ipc_layout(context) == IpcLayout::unchecked)
    return nullptr;
  if (pooling && traits_of(kind).on_host) watch_for_forks();
  CudaPool& added = add_pool(context, identity);
  if (!added.traits().on_host) answer_neighbours();
  return &added;
}

void note_unpooled(Way way) noexcept {
  try {
    const Context* context = context_to_serve();
    if (context == nullptr || way != Way::stream_ordered || settings().pool != PoolMode::on) return;
    if (group_for(MemoryKind::device, context->device()).other_caches.default_pool.note_allocation())
      answer_neighbours();
  } catch (const std::exception&) {
    return;  // The program has its memory, and the next call tries again.
  }
}

void act_on_violations(Pool& pool) {
  if (pool.config().always_check) log_first_violations(pool);
}

CUresult serve(CudaPool& pool, Bytes bytes, Stream stream, Address& address) {
  address = 0;
  const Request request{bytes, settings().stacks ? record_call_stack() : 0, stream.lane};
  const bool is_late = pool.direct_clearer().keeps_blocks();
  Allocation allocation = is_late ? Allocation() : pool.allocate(request);
  if (is_late || (allocation.direct && !note_direct_block(pool, {allocation.address, bytes}, false)))
    allocation = allocate_despite_a_late_clear(pool, request);
  act_on_violations(pool.pool());
  if (allocation.outcome != Outcome::ok) return refuse(pool, bytes, allocation);
  // A block that comes straight from a free on a stream has not been cleared.
  if (allocation.freed_at.tick != 0 || settings().fill == Fill::poison) {
    if (const CUresult result = make_ready(pool, allocation, bytes, stream); result != CUDA_SUCCESS) {
      take_back(pool, allocation.address);
      return result;
    }
  }

  trace_allocation(pool.identity(), allocation.serial, bytes, stream.handle != nullptr ? stream.lane : 0);
  address = allocation.address;
  return CUDA_SUCCESS;
}

void observe_refusal(CudaPool& pool, Bytes bytes) noexcept {
  try {
    pool.allocator().count_failure({bytes}, Outcome::out_of_memory);
    report_refusal(pool, bytes);
  } catch (const std::bad_alloc&) {
    return;  // The program gets the driver's error all the same.
  }
}

bool observe(CudaPool& pool, Range block, Nanoseconds start, bool is_last_resort) {
  const auto [address, bytes] = block;
  const Nanoseconds time = monotonic_now() - start;
  try {
    DriverSource::note_direct_block();
    const Request request{bytes, settings().stacks ? record_call_stack() : 0};
    const std::uint64_t serial = pool.allocator().adopt(address, request, time);
    if (!note_direct_block(pool, block, is_last_resort)) return false;
    trace_allocation(pool.identity(), serial, bytes, 0);
    return true;
  } catch (const std::bad_alloc&) {
    // The block goes uncounted.
    return note_direct_block(pool, block, is_last_resort);
  }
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

}  // namespace cupool
