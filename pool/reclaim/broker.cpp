#include "pool/reclaim/broker.h"

#include "pool/base/wait.h"

namespace cupool {

using namespace std::chrono_literals;

Broker::Broker(Bytes whole_allowance, Neighbours* neighbours)
    : allowance_(whole_allowance), neighbours_(neighbours) {
  if (neighbours != nullptr) allowance_.grant(0, whole_allowance);
}

void Broker::join(Cache& cache) {
  cache.next_ = caches_.load();
  while (!caches_.compare_exchange_weak(cache.next_, &cache)) {
  }
}

// A process claims only about what it needs, so one that is stopped or idle keeps little from the others. It
// gets at most an equal part, so the first to come cannot keep everything.
void Broker::set_claim(Bytes needed) {
  const Bytes whole = allowance_.whole();
  const Bytes granted_before = allowance_.granted();
  const auto reach_beside = [&](Neighbours::Claims others) {
    // What was granted before has been shown all along, so the others have left room for it.
    return std::min(whole / (others.processes + 1), std::max(beyond(whole, others.bytes), granted_before));
  };
  // Twice the need, so that a growing cache seldom has to claim again.
  const Bytes wanted = std::min(2 * needed, reach_beside(neighbours_->show_claim(claim_shown_)));
  const Bytes reach = reach_beside(neighbours_->show_claim(std::max(wanted, claim_shown_.load())));
  allowance_.grant(std::min(wanted, reach), reach);
  // Memory that is charged under an earlier claim stays claimed until it has gone back.
  claim_shown_ = std::max(allowance_.granted(), std::min(allowance_.charged(), claim_shown_.load()));
  neighbours_->show_claim(claim_shown_);
}

void Broker::renew_claim(Bytes asked_before) {
  if (neighbours_ == nullptr) return;
  const Locked locked(claiming_);
  set_claim(std::max({allowance_.charged(), asked_before, asked_lately_.load()}));
}

void Broker::claim(Bytes more) {
  if (more != 0) raise_to(asked_lately_, allowance_.charged() + more);
  if (allowance_.excess(more) != 0) renew_claim(0);
}

void Broker::tend(Nanoseconds now) {
  if (now >= suspended_until_) allowance_.suspend(false);
  // A neighbour may have asked in between.
  if (now < suspended_until_) allowance_.suspend(true);
  const Bytes asked_before = asked_lately_.exchange(0);
  renew_claim(asked_before);
  const bool crowded = crowded_.exchange(false);
  for_each_cache([&](Cache& cache) { cache.tend(now, crowded); });
  renew_claim(asked_before);
}

bool Broker::keeps_its_bound() const {
  // A free that has just passed the bound has begun its release by then, even on a busy machine.
  constexpr auto kLongestTimeToRelease = 1s;
  return wait_until(deadline_in(kLongestTimeToRelease),
                    [this] { return !allowance_.is_broken() || movement().under_way; });
}

void Broker::settle(Effort effort) {
  for_each_cache([&](Cache& cache) { cache.settle(effort); });
}

Bytes Broker::give_back(const Demand& demand) {
  Bytes released = 0;
  const auto ask_each = [&](bool preallocated_too) {
    for_each_cache([&](Cache& cache) {
      if (released < demand.bytes)
        released +=
            cache.give_back({demand.bytes - released, demand.urgency, preallocated_too, demand.is_shortage});
    });
  };
  ask_each(false);
  if (demand.preallocated_too) ask_each(true);
  return released;
}

Bytes Broker::empty(Urgency urgency, bool is_shortage) {
  settle(urgency == Urgency::now ? Effort::wait : Effort::poll);
  return give_back({.urgency = urgency, .is_shortage = is_shortage});
}

Bytes Broker::answer(Asking asking, Nanoseconds now) {
  if (asking == Asking::uncountable) return empty_own_uncountable();
  // The next free would fill the cache again before the neighbour has retried, which it does within this
  // time.
  constexpr auto kLongestRetry = 1s;
  suspended_until_ = now + in_nanoseconds(kLongestRetry);
  allowance_.suspend(true);
  return empty(Urgency::if_idle, true);
}

Bytes Broker::empty_own_uncountable() {
  Bytes released = 0;
  for_each_cache([&](Cache& cache) {
    if (!cache.releasable()) released += cache.give_back({.urgency = Urgency::if_idle});
  });
  return released;
}

bool Broker::empty_uncountable() {
  // Enough for a neighbour to give back a full cache of managed memory.
  constexpr auto kLongestAnswer = 50ms;
  const bool released = empty_own_uncountable() != 0;
  return (neighbours_ != nullptr && neighbours_->ask(Asking::uncountable, deadline_in(kLongestAnswer))) ||
         released;
}

Bytes Broker::releasable() {
  Bytes bytes = 0;
  for_each_cache([&](Cache& cache) { bytes += cache.releasable().value_or(0); });
  return bytes;
}

Movement Broker::movement() const {
  Movement sum;
  for_each_cache([&](const Cache& cache) {
    const Movement movement = cache.movement();
    sum = {sum.under_way || movement.under_way, sum.finished + movement.finished};
  });
  return sum;
}

}  // namespace cupool
