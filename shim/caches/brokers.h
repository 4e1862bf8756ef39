// The broker of each card and of the host, with the budgets and caches that belong to it. None is ever
// destroyed, so the list of cards is read without a lock.
#pragma once

#include "config/memory_kinds.h"
#include "pool/reclaim/broker.h"
#include "shim/caches/default_pool.h"
#include "shim/caches/other_processes.h"

namespace cupool {

// What the pools of one kind share, on one card or on the host.
struct PoolGroup {
  PoolGroup(MemoryKind kind, Bytes capacity, Broker& its_broker, Allowance* second_allowance = nullptr);

  Broker& broker;
  Budget budget;
  std::atomic<const void*> preallocated_in = nullptr;  // The pool that has the preallocated memory.
};

class CardCaches {
 public:
  CardCaches(const Device& its_device, CardCaches* older);

  // Made when the program first uses managed memory.
  PoolGroup& managed_pools();
  [[nodiscard]] bool caches_managed_memory() const;
  // What cudaMemGetInfo reports. `returns_before` is Broker::returns_so_far() from before the driver gave its
  // figure, and `ask_driver` gives that figure again.
  Bytes free_memory(Bytes by_driver, std::uint64_t returns_before, const std::function<Bytes()>& ask_driver);
  // Whether a managed block would be given back before its reuse, and so is better left to the driver.
  bool is_being_queried();

  const Device& device;
  CardCaches* const next;
  OtherProcesses other_processes;
  Broker broker;
  PoolGroup device_pools;
  DefaultPool default_pool;

 private:
  std::atomic<PoolGroup*> managed_pools_ = nullptr;
  std::atomic<Nanoseconds> queried_until_ = 0;
};

class HostCaches {
 public:
  HostCaches();

  // The allowance is a share of what the host still has. Reading that takes longer than a small allocation,
  // so only cupool's own thread calls this.
  void follow_available_memory();

  const Bytes capacity;
  Broker broker;
  PoolGroup pinned_pools;
};

namespace detail {
inline constinit std::atomic<CardCaches*> newest_card = nullptr;
inline constinit std::atomic<HostCaches*> host = nullptr;
}  // namespace detail

// These make what does not exist yet.
CardCaches& caches_of(const Device& device);
HostCaches& host_caches();
PoolGroup& group_for(MemoryKind kind, const Device& device);
// For a default pool of pinned memory that the program has asked for.
void adopt_pinned_pool(CUmemoryPool handle);

// Null until the program uses pinned or managed memory.
inline HostCaches* host_caches_if_any() { return detail::host.load(); }

template <typename Visit>
void for_each_card(Visit visit) {
  for (CardCaches* card = detail::newest_card.load(); card != nullptr; card = card->next) visit(*card);
}

// `visit` also gets the device's ordinal, or nothing for the host.
template <typename Visit>
void for_each_broker(Visit visit) {
  for_each_card([&](CardCaches& card) { visit(card.broker, std::optional(card.device.ordinal)); });
  if (HostCaches* host = host_caches_if_any()) visit(host->broker, std::optional<int>());
}

// Whether the allowance holds at all times. Where frees do not wait, a release can be held up behind work.
bool allowance_is_promised();

// For the user, who has asked for it. Gives the bytes released.
Bytes empty_all_caches(Urgency urgency);

}  // namespace cupool
