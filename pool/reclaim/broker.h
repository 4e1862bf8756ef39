// Looks after the caches of one card, or of the host: it gets them their part of the allowance, and has them
// give memory back. Shortage has the order in which it does so for a call that has run out.
#pragma once

#include "pool/base/spin_lock.h"
#include "pool/cache/allowance.h"
#include "pool/reclaim/cache.h"
#include "pool/reclaim/neighbours.h"

namespace cupool {

class Broker {
 public:
  // With null `neighbours`, the whole allowance is this process's.
  explicit Broker(Bytes whole_allowance, Neighbours* neighbours = nullptr);

  // Caches never leave, so they must last as long as the broker is used.
  void join(Cache& cache);

  Allowance& allowance() { return allowance_; }
  [[nodiscard]] const Allowance& allowance() const { return allowance_; }
  // Tries to have `more` granted on top of what is charged.
  void claim(Bytes more);
  // Whether more is charged than the other processes have left room for.
  [[nodiscard]] bool is_overcommitted() const {
    return allowance_.charged() > (neighbours_ != nullptr ? claim_shown_.load() : allowance_.whole());
  }
  // Memory has been turned away for lack of allowance.
  void note_crowded() { crowded_.store(true, std::memory_order_relaxed); }
  // Call from time to time on cupool's own thread.
  void tend(Nanoseconds now);
  // False if the charge is over the whole allowance, and no free that is under way ends that.
  [[nodiscard]] bool keeps_its_bound() const;

  void settle(Effort effort);
  // These three give the bytes released.
  Bytes give_back(const Demand& demand);
  Bytes empty(Urgency urgency, bool is_shortage);
  Bytes answer(Asking asking, Nanoseconds now);

  // For a query of the free memory. The first has the caches that cannot be counted emptied, here and in the
  // neighbours, and says whether the driver's figure may have changed.
  bool empty_uncountable();
  Bytes releasable();
  [[nodiscard]] Neighbours* neighbours() const { return neighbours_; }

  // One clock for all brokers, so that a call can read it before it knows on which card it will run out.
  static std::uint64_t returns_so_far() { return returns.load(); }
  // The driver has got memory back.
  void note_return() { raise_to(last_return_, ++returns); }
  [[nodiscard]] bool has_returned_since(std::uint64_t returns_before) const {
    return last_return_.load() > returns_before;
  }
  [[nodiscard]] Movement movement() const;

  // While a call is short of memory, cupool takes none for itself, which would starve that call.
  [[nodiscard]] bool has_a_shortage() const { return shortages_ != 0; }

 private:
  friend class Shortage;

  template <typename Visit>
  void for_each_cache(Visit visit) const {
    for (Cache* cache = caches_.load(); cache != nullptr; cache = cache->next_) visit(*cache);
  }
  void renew_claim(Bytes asked_before);
  void set_claim(Bytes needed);
  Bytes empty_own_uncountable();

  static inline constinit std::atomic<std::uint64_t> returns = 0;

  Allowance allowance_;
  Neighbours* const neighbours_;
  std::atomic<Cache*> caches_ = nullptr;
  SpinLock claiming_;
  std::atomic<Bytes> claim_shown_ = 0;  // Changed only under `claiming_`.
  // The most that was asked for since the last tend(), which must not take it away before it is charged.
  std::atomic<Bytes> asked_lately_ = 0;
  std::atomic<bool> crowded_ = false;
  std::atomic<Nanoseconds> suspended_until_ = 0;
  std::atomic<std::uint64_t> last_return_ = 0;
  std::atomic<unsigned> shortages_ = 0;
};

}  // namespace cupool
