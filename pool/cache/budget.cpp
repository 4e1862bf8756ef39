#include "pool/cache/budget.h"

namespace cupool {

Budget::Budget(const BudgetConfig& config, Allowance& allowance, Allowance* second)
    : capacity_(config.capacity),
      limit_(config.limit ? config.limit->of(capacity_) : kUnlimited),
      cache_limit_(config.cache_limit ? std::optional(config.cache_limit->of(capacity_)) : std::nullopt),
      largest_cached_(cache_limit_.value_or(config.largest_cached)),
      most_cached_(cache_limit_.value_or(config.most_cached)),
      may_strand_(slack_share(config.fits_percent)),
      allowance_(allowance),
      second_(second),
      room_(std::min(capacity_, limit_)) {}

void Budget::change(const Holdings& before, const Holdings& after) {
  const auto update = [&](std::atomic<Bytes>& sum, Bytes Holdings::*part) {
    if (after.*part != before.*part) sum += after.*part - before.*part;
  };
  update(cached_, &Holdings::cached);
  update(unused_preallocated_, &Holdings::unused_preallocated);
  update(risk_taken_, &Holdings::at_risk);
  for_each_allowance([&](Allowance& allowance) {
    allowance.change_charge(charge_for(before), charge_for(after));
    allowance.change_slack(before.slack, after.slack);
  });
  show_releasable();
}

Bytes Budget::excess(const Holdings& more) const {
  const Bytes most = allowance_.suspended() ? 0 : free_on_card_.load(std::memory_order_relaxed);
  Bytes excess = beyond(cached() + more.cached, std::min(most, most_cached_));
  if (cache_limit_) return excess;
  for_each_allowance(
      [&](const Allowance& allowance) { excess = std::max(excess, allowance.excess(charge_for(more))); });
  return excess;
}

void Budget::note_peak_slack() {
  for_each_allowance([](Allowance& allowance) { allowance.note_peak(); });
}

void Budget::show_releasable() {
  if (std::atomic<Bytes>* place = shown_at_.load(std::memory_order_acquire))
    place->store(cached() + unused_preallocated_.load(), std::memory_order_relaxed);
}

void Budget::show_releasable_at(std::atomic<Bytes>* place) {
  shown_at_ = place;
  show_releasable();
}

Bytes Budget::most_risk() const {
  Bytes most = may_strand_.of(room());
  for_each_allowance([&](const Allowance& allowance) { most = std::min(most, allowance.within_reach()); });
  return most;
}

bool Budget::take_risk(Bytes bytes, Bytes cached_used) {
  if (bytes == 0) return true;
  if (!add_within(risk_taken_, bytes, most_risk())) return false;
  // The segment's own charge ends in the same operation, so the sum falls.
  if (bytes <= charge_for({.cached = cached_used})) {
    for_each_allowance([&](Allowance& allowance) { allowance.change_charge(0, bytes); });
    return true;
  }
  if (allowance_.charge(bytes)) {
    if (second_ == nullptr || second_->charge(bytes)) return true;
    allowance_.change_charge(bytes, 0);
  }
  risk_taken_ -= bytes;
  return false;
}

bool Budget::take_for_own_use(Bytes bytes) {
  if (!allowance_.charge(bytes)) return false;
  allowance_.change_slack(0, bytes);
  return true;
}

void Budget::note_overdraft(Bytes bytes) {
  for_each_allowance([&](Allowance& allowance) { allowance.note_overdraft(bytes); });
}

}  // namespace cupool
