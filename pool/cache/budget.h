// What the pools of one kind of memory may hold between them, on one device or on the host. It applies the
// user's limits, and passes the pools' slack on to the allowance.
#pragma once

#include <optional>

#include "pool/cache/allowance.h"

namespace cupool {

struct BudgetConfig {
  Bytes capacity = 0;
  std::optional<Quota> limit;
  // The user's own limit for empty segments. Under one, they are not charged to the allowance.
  std::optional<Quota> cache_limit;
  double fits_percent = kDefaultFitsPercent;
  // Without a cache limit, a larger block goes back in its own free.
  Bytes largest_cached = kUnlimited;
  // Without a cache limit, no more than this is cached in all.
  Bytes most_cached = kUnlimited;
};

// What one cache holds that is not live.
struct Holdings {
  Bytes cached = 0;  // Could go back now. Preallocated memory is counted apart.
  Bytes unused_preallocated = 0;
  Bytes at_risk = 0;  // The most that any order of frees could strand.
  Bytes slack = 0;
  Bytes own_use = 0;  // Such as a staging ring. It goes back soon, but not at once.

  bool operator==(const Holdings&) const = default;
};

class Budget {
 public:
  // Managed pages may lie on the card or on the host, so they count against a second allowance.
  Budget(const BudgetConfig& config, Allowance& allowance, Allowance* second = nullptr);

  [[nodiscard]] Bytes capacity() const { return capacity_; }
  [[nodiscard]] Bytes limit() const { return limit_; }
  [[nodiscard]] Bytes largest_cached() const { return largest_cached_; }

  // Bytes are held from before the driver is asked until it has them back, so the limit is exact.
  bool hold(Bytes bytes) { return add_within(held_, bytes, limit_); }
  // For memory that the program got from the driver itself, which no limit could refuse.
  void hold_regardless(Bytes bytes) { held_ += bytes; }
  void refund(Bytes bytes) { held_ -= bytes; }
  [[nodiscard]] Bytes held() const { return held_.load(); }
  [[nodiscard]] Bytes headroom() const { return beyond(limit_, held()); }

  void change(const Holdings& before, const Holdings& after);
  [[nodiscard]] Bytes cached() const { return cached_.load(std::memory_order_relaxed); }
  // How many cached bytes have to go back, if the caches are also to take on `more`.
  [[nodiscard]] Bytes excess(const Holdings& more = {}) const;
  // What `more` would add to the allowance's charge.
  [[nodiscard]] Bytes charge_for(const Holdings& more) const {
    return more.at_risk + more.own_use + (cache_limit_ ? 0 : more.cached);
  }
  [[nodiscard]] bool has_cache_limit() const { return cache_limit_.has_value(); }
  [[nodiscard]] Bytes cache_limit() const { return cache_limit_.value_or(kUnlimited); }
  // The driver never refuses managed memory, so a cache that is larger than the card's free memory would push
  // live pages out instead.
  void cache_at_most(Bytes bytes) { free_on_card_.store(bytes, std::memory_order_relaxed); }
  void note_peak_slack();
  // From now on, the bytes that could go back are also stored there, for other processes to read.
  void show_releasable_at(std::atomic<Bytes>* place);

  // `room` is what the pools hold plus what they could still get. Where other programs have taken most of the
  // memory, the share that may be stranded is a share of this.
  void set_room(Bytes room) { room_.store(room, std::memory_order_relaxed); }
  [[nodiscard]] Bytes room() const { return room_.load(std::memory_order_relaxed); }
  [[nodiscard]] Bytes most_risk() const;
  [[nodiscard]] Bytes risk_taken() const { return risk_taken_.load(std::memory_order_relaxed); }
  // `cached_used` is the size of the empty segment that the risk is taken in, which stops being cached.
  bool take_risk(Bytes bytes, Bytes cached_used = 0);
  void return_risk(Bytes bytes) { change({.at_risk = bytes}, {}); }
  // False, with nothing changed, if the allowance has no room.
  bool take_for_own_use(Bytes bytes);
  void end_own_use(Bytes bytes) { change({.slack = bytes, .own_use = bytes}, {}); }
  void note_overdraft(Bytes bytes);

 private:
  template <typename Visit>
  void for_each_allowance(Visit visit) const {
    visit(allowance_);
    if (second_ != nullptr) visit(*second_);
  }
  void show_releasable();

  const Bytes capacity_;
  const Bytes limit_;
  const std::optional<Bytes> cache_limit_;
  const Bytes largest_cached_;
  const Bytes most_cached_;
  const Quota may_strand_;
  Allowance& allowance_;
  Allowance* const second_;
  std::atomic<Bytes> free_on_card_ = kUnlimited;
  std::atomic<Bytes> room_;
  std::atomic<Bytes> risk_taken_ = 0;
  std::atomic<Bytes> held_ = 0;
  std::atomic<Bytes> cached_ = 0;
  std::atomic<Bytes> unused_preallocated_ = 0;
  std::atomic<std::atomic<Bytes>*> shown_at_ = nullptr;
};

}  // namespace cupool
