#include "shim/memory/cuda_pool.h"

#include "config/text.h"
#include "pool/allocator/from_settings.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/memory/ipc_handle.h"
#include "shim/memory/managed_support.h"
#include "shim/sources/sources.h"

namespace cupool {
namespace {

PoolConfig config_of_new_pool(const PoolIdentity& identity) {
  const MemoryKind kind = identity.kind;
  // Keeps serial numbers unique within a kind.
  constexpr unsigned kSerialBitsPerPool = 48;
  static constinit PerKind<std::atomic<std::uint64_t>> pools{};
  PoolConfig config = pool_config_for(settings(), kind);
  config.first_serial = pools.at(index_of(kind))++ << kSerialBitsPerPool;
  config.always_check = settings().check == CheckMode::always;
  config.clears = settings().fill == Fill::zero && !identity.staging;
  config.all_is_slack = identity.staging;
  if (traits_of(kind).exportable && ipc_layout() == IpcLayout::unknown) config.carve = false;
  return config;
}

}  // namespace

CudaPool::CudaPool(Context& context, const PoolIdentity& identity, PoolGroup& group, CudaPool* older)
    : context_(context),
      identity_(identity),
      next_(older),
      group_(group),
      preallocation_due_(!preallocation_for(settings(), identity.kind).empty()),
      clears_(context),
      prefetch_stream_(context),
      source_(make_source(context, identity, group.budget, clears_.stream, this)),
      sink_(context, traits(), *source_, clears_),
      pool_(config_of_new_pool(identity), group.budget),
      pending_(pool_, context, traits().host_visible),
      eraser_(context, identity.kind, clears_),
      clearing_(pool_, context, eraser_, traits()),
      direct_clearer_(context, group.broker),
      cache_(pool_, sink_, pending_, group.broker),
      allocator_(cache_, *source_, pool_.config().clears ? &clearing_ : nullptr) {
  pool_.advance_time(uptime());
  group.broker.join(cache_);
  if (!traits().host_visible) group.broker.join(direct_clearer_);
}

void CudaPool::refresh() {
  const Context::Use use(context_, false);
  if (!use) return;
  if (const Pool::Pending pending = pool_.pending(); pending.bytes != 0) {
    // A program that has gone quiet closes no batch of its own.
    if (pending.on_context_lane) pending_.close_batch();
    pending_.poll();
  }
  if (!Barrier::has_context_events() && sink_.release_waits() && pool_.sums().totals.releasable() != 0)
    context_.barrier().confirm_idle();
  // Managed pages take room on the card when they are touched, long after the allocation.
  if (!traits().migrates || group_.budget.held() == 0) return;
  const RelaxedCapture relaxed;
  if (const CurrentContext current(context_.handle()); current) source_->available(0);
  if (!can_pool_managed_memory(context_)) group_.budget.cache_at_most(0);
}

void CudaPool::preallocate() {
  const void* none = nullptr;
  if (!preallocation_due_.exchange(false) || !group_.preallocated_in.compare_exchange_strong(none, this))
    return;
  const Bytes skipped = allocator_.preallocate(preallocation_for(settings(), identity_.kind));
  if (skipped == 0) return;
  static constinit PerKind<WarnOnce> warn;
  const char* cause =
      pool_.config().carve
          ? " did not fit and was skipped"
          : " was skipped: with CUPOOL_CARVE=off, it takes only listed blocks over 1M that fit";
  warn.at(index_of(identity_.kind))(std::string(traits().prefix) + "PREALLOCATE: " + human_bytes(skipped) +
                                    cause);
}

void CudaPool::forget() {
  pending_.forget();
  allocator_.forget();
  clearing_.finish(clearing_.queued());
  direct_clearer_.forget();
  eraser_.forget();
  prefetch_stream_.forget();
  source_->forget_context();
  group_.budget.refund(sink_.forget_context());
  const void* self = this;
  group_.preallocated_in.compare_exchange_strong(self, nullptr);
  preallocation_due_ = !preallocation_for(settings(), identity_.kind).empty();
}

}  // namespace cupool
