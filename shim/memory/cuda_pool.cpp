#include "shim/memory/cuda_pool.h"

#include "config/text.h"
#include "pool/allocator/from_settings.h"
#include "shim/base/host_memory.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/memory/ipc_handle.h"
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
  if (traits_of(kind).exportable && ipc_layout() == IpcLayout::unknown) config.carve = false;
  return config;
}

Bytes capacity_for(MemoryKind kind, const Device* device) {
  if (device == nullptr) return host_capacity();
  return traits_of(kind).migrates ? std::min(device->capacity, host_capacity()) : device->capacity;
}

}  // namespace

PoolGroup::PoolGroup(MemoryKind its_kind, const Device* its_device, PoolGroup* older)
    : kind(its_kind),
      device(its_device),
      next(older),
      reclaimer(budget_config_for(settings(), kind, capacity_for(kind, device))),
      other_caches(device != nullptr ? device->ordinal : 0, reclaimer) {}

CudaPool::CudaPool(Context& context, const PoolIdentity& identity, PoolGroup& group,
                   OtherCaches& other_caches, CudaPool* older)
    : context_(context),
      identity_(identity),
      next_(older),
      group_(group),
      other_caches_(other_caches),
      preallocation_due_(!preallocation_for(settings(), identity.kind).empty()),
      source_(make_source(context, identity, group.reclaimer.budget(), other_caches, this)),
      pool_(config_of_new_pool(identity), group.reclaimer.budget()),
      pending_(pool_, context, traits().host_visible),
      clearing_(pool_, context, *source_, traits()),
      direct_clearer_(context),
      allocator_({pool_, *source_, pending_, &context, pool_.config().clears ? &clearing_ : nullptr},
                 group.reclaimer) {
  pool_.advance_time(uptime());
}

void CudaPool::preallocate() {
  const CudaPool* none = nullptr;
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
  group_.reclaimer.budget().refund(source_->forget_context());
  const CudaPool* self = this;
  group_.preallocated_in.compare_exchange_strong(self, nullptr);
  preallocation_due_ = !preallocation_for(settings(), identity_.kind).empty();
}

}  // namespace cupool
