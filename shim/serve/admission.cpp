#include "shim/serve/admission.h"

#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/interpose/scopes.h"
#include "shim/life/neighbours.h"
#include "shim/life/services.h"
#include "shim/managed/blocks.h"
#include "shim/memory/forks.h"
#include "shim/memory/ipc_handle.h"
#include "shim/memory/managed_support.h"

namespace cupool {
namespace {

constinit std::atomic<bool> serving = true;

[[gnu::cold, gnu::noinline]] void log_first_violations(Pool& pool) {
  static constinit std::atomic<bool> logged = false;
  const std::vector<std::string> violations = pool.take_violations();
  if (violations.empty() || logged.exchange(true)) return;
  log_violations(violations);
  end_if_strict(kExitInconsistent);
}

Reason reason_not_to_pool_managed_memory(CudaPool& pool, Bytes bytes) {
  if (!settings().managed) return Reason::managed_off;
  if (!driver_allows_managed_pooling(pool.context())) return Reason::managed_unsupported;
  if (several_live_contexts()) return Reason::managed_several_contexts;
  // The rest is about speed, and only pooled blocks are poisoned.
  if (settings().fill == Fill::poison) return Reason::none;
  // A clear faults in the pages that the program never touched. Up to this size, it is still about as fast as
  // the driver's own allocation and free once they are in.
  constexpr Bytes kLargestCleared = 64 * kMiB;
  if (settings().fill == Fill::zero && bytes > kLargestCleared) return Reason::managed_too_large;
  // Before the first free there is nothing to reuse. Blocks that stay then lie as they do bare, which decides
  // how often the driver's own reuse faults if cupool steps aside.
  if (pool.pool().frees().finished == 0) return Reason::managed_before_first_free;
  if (caches_of(pool.context().device()).is_being_queried()) return Reason::managed_free_memory_queried;
  return reuse_pays_for(bytes) ? Reason::none : Reason::managed_used_by_host;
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

void note_stream_ordered(const Context& context, CUmemoryPool from, const Activity& call) {
  if (settings().pool != PoolMode::on) return;
  DefaultPool* named = DefaultPool::find(from);
  DefaultPool& pool = named != nullptr ? *named : caches_of(context.device()).default_pool;
  if (pool.note_allocation() && pool.kind() == MemoryKind::device) answer_neighbours();
  if (DefaultPool::is_left_to_the_program() || (from != nullptr && !pool.has_handle(from)))
    count(Reason::own_memory_pool, call);
}

void act_on_violations(Pool& pool) {
  if (pool.config().always_check) log_first_violations(pool);
}

Reason reason_not_to_pool(CudaPool& pool, Bytes bytes) {
  if (pool.traits().migrates) return reason_not_to_pool_managed_memory(pool, bytes);
  // The handle of its segment would show an importer another size.
  const bool needs_own_handle = !pool.pool().config().carve && bytes > kLargestSmall && bytes % kPage != 0 &&
                                ipc_layout() == IpcLayout::unknown;
  return needs_own_handle ? Reason::unknown_ipc_layout : Reason::none;
}

}  // namespace cupool
