#include "pool/reclaim/shortage.h"

#include "pool/base/wait.h"

namespace cupool {

bool Shortage::relieve(Refusal& call) {
  const bool helped = (++rounds_ <= most_rounds_ && use_own_caches(call)) || ask_neighbours(call);
  returns_seen_ = Broker::returns_so_far();
  return helped;
}

bool Shortage::use_own_caches(Refusal& call) {
  using enum Refusal::Resort;
  const std::uint64_t finished_before = broker_.movement().finished;
  const auto has_returned = [this] { return broker_.has_returned_since(returns_seen_); };
  const auto give_back = [&](Urgency urgency) {
    const Bytes lacking = call.lacking();
    // Once what was lacking has not been enough, the whole cache goes. Preallocated memory still waits its
    // turn.
    const Bytes released =
        rounds_ > 1 && lacking != 0 ? broker_.give_back({kUnlimited, urgency, false, true}) : 0;
    broker_.give_back({beyond(lacking, released), urgency, true, true});
    return has_returned();
  };

  broker_.settle(Effort::poll);
  if (call.make_do(free_block)) return true;
  // What comes back quietly may only be what other threads keep freeing, so the last round goes on.
  if (give_back(Urgency::quietly) && rounds_ < most_rounds_) return true;
  broker_.settle(Effort::wait);
  if (call.make_do(cleared_block) || give_back(Urgency::now) || call.make_do(any_place)) return true;

  Movement movement;
  wait_until(deadline_in(kLongestWaitForOthers), [&] {
    movement = broker_.movement();
    return !movement.under_way || movement.finished != finished_before;
  });
  return movement.finished != finished_before || has_returned();
}

bool Shortage::ask_neighbours(Refusal& call) {
  // With the retry that follows it, the wait stays under a second.
  constexpr std::chrono::milliseconds kLongestAsking(900);
  // Frees that were under way in a neighbour can give it more to give.
  constexpr int kMostTimes = 3;
  Neighbours* neighbours = broker_.neighbours();
  if (neighbours == nullptr || !call.neighbours_could_help()) return false;
  if (times_asked_ == 0) stop_asking_at_ = deadline_in(kLongestAsking);
  while (++times_asked_ <= kMostTimes && neighbours->ask(Asking::everything, stop_asking_at_)) {
    if (call.sees_more_room()) return true;
  }
  return false;
}

}  // namespace cupool
