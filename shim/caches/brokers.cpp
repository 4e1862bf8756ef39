#include "shim/caches/brokers.h"

#include "pool/allocator/from_settings.h"
#include "pool/base/held_locks.h"
#include "shim/base/host_memory.h"
#include "shim/base/process.h"
#include "shim/interpose/library_watch.h"

namespace cupool {
namespace {

constinit Mutex making;

bool has_neighbours(const Device& device) {
  return settings().pool == PoolMode::on && settings().neighbours && device.card != 0;
}

// Slack would come out of other tenants' shares of the card, since a limiter does not count it.
Bytes allowance_on(const Device& device) {
  return limiter_is_loaded() ? 0 : allowance_for(settings(), false, device.capacity);
}

CardCaches* find_card(const Device& device) {
  CardCaches* card = detail::newest_card.load();
  while (card != nullptr && &card->device != &device) card = card->next;
  return card;
}

}  // namespace

PoolGroup::PoolGroup(MemoryKind kind, Bytes capacity, Broker& its_broker, Allowance* second_allowance)
    : broker(its_broker),
      budget(budget_config_for(settings(), kind, capacity), broker.allowance(), second_allowance) {}

CardCaches::CardCaches(const Device& its_device, CardCaches* older)
    : device(its_device),
      next(older),
      other_processes(device.card),
      broker(allowance_on(device), has_neighbours(device) ? &other_processes : nullptr),
      device_pools(MemoryKind::device, device.capacity, broker),
      default_pool(device, broker, device_pools.budget) {
  // Without those frees, the cache can go back only at a time when the GPU is idle.
  if (device.has_stream_ordered_frees) other_processes.show(Notice::kDevice, device_pools.budget);
  other_processes.show(Notice::kDefaultPool, default_pool.budget());
}

PoolGroup& CardCaches::managed_pools() {
  HostCaches& host = host_caches();
  const std::scoped_lock lock(making);
  if (managed_pools_ == nullptr) {
    managed_pools_ = new PoolGroup(MemoryKind::managed, std::min(device.capacity, host.capacity), broker,
                                   &host.broker.allowance());
    other_processes.show(Notice::kManaged, managed_pools_.load()->budget);
  }
  return *managed_pools_;
}

bool CardCaches::caches_managed_memory() const {
  const PoolGroup* managed = managed_pools_.load();
  return managed != nullptr && managed->budget.cached() != 0;
}

Bytes CardCaches::free_memory(Bytes by_driver, std::uint64_t returns_before,
                              const std::function<Bytes()>& ask_driver) {
  // Filling and emptying the managed cache costs some 0.1 ms, which is lost in the time between rarer
  // queries.
  constexpr std::chrono::milliseconds kQueryLoop(10);
  const bool in_a_loop = caches_managed_memory() || is_being_queried();
  // Another thread may have given a cache back since the driver answered.
  if (broker.empty_uncountable() || broker.has_returned_since(returns_before)) by_driver = ask_driver();
  if (in_a_loop) queried_until_ = deadline_in(kQueryLoop);
  const Bytes from_neighbours = has_neighbours(device) ? other_processes.releasable() : 0;
  const Bytes from_outside = std::min(by_driver + from_neighbours, device_pools.budget.headroom());
  return std::min(from_outside + broker.releasable(), device.capacity);
}

bool CardCaches::is_being_queried() {
  const Nanoseconds until = queried_until_.load(std::memory_order_relaxed);
  if (until == 0) return false;
  if (monotonic_now() < until) return true;
  queried_until_ = 0;
  return false;
}

HostCaches::HostCaches()
    : capacity(host_capacity()),
      broker(allowance_for(settings(), true, capacity)),
      pinned_pools(MemoryKind::pinned, capacity, broker) {
  follow_available_memory();
}

void HostCaches::follow_available_memory() {
  const Bytes allowed =
      std::min(allowance_for(settings(), true, host_available()), broker.allowance().whole());
  broker.allowance().grant(allowed, allowed);
}

CardCaches& caches_of(const Device& device) {
  if (CardCaches* known = find_card(device)) return *known;
  const std::scoped_lock lock(making);
  CardCaches* card = find_card(device);
  if (card == nullptr) detail::newest_card = card = new CardCaches(device, detail::newest_card);
  return *card;
}

HostCaches& host_caches() {
  const std::scoped_lock lock(making);
  if (detail::host == nullptr) detail::host = new HostCaches;
  return *detail::host;
}

PoolGroup& group_for(MemoryKind kind, const Device& device) {
  if (traits_of(kind).on_host) return host_caches().pinned_pools;
  return traits_of(kind).migrates ? caches_of(device).managed_pools() : caches_of(device).device_pools;
}

void adopt_pinned_pool(CUmemoryPool handle) {
  HostCaches& host = host_caches();
  const std::scoped_lock lock(making);
  // It enters itself in the list of default pools.
  if (DefaultPool::find(handle) == nullptr) new DefaultPool(handle, host.broker, host.pinned_pools.budget);
}

bool allowance_is_promised() { return settings().free == FreeMode::wait && !settings().async; }

Bytes empty_all_caches(Urgency urgency) {
  Bytes released = 0;
  for_each_broker([&](Broker& broker, auto /*device*/) { released += broker.empty(urgency, false); });
  return released;
}

}  // namespace cupool
