// Events that mark numbered points in ordered queues of work, and which of those points have been reached.
// It takes no lock.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "shim/sync/barrier.h"

namespace cupool {

class EventLanes {
 public:
  using Number = std::uint64_t;

  explicit EventLanes(Barrier& barrier) : barrier_(barrier) {}

  // A lane should be retired once it has this many events, and all should before this many more are made.
  static constexpr std::size_t kEventsBeforeRetiring = 16;
  [[nodiscard]] std::size_t events_on(Number lane) const;
  [[nodiscard]] bool wants_sweep() const { return spare_.empty() && created_ % kEventsBeforeRetiring == 0; }

  // Gives the event to record next on the lane, or null. May throw std::bad_alloc, which close() cannot.
  CUevent open(Number lane);
  // Says which point the event stands for. With 0, it was not recorded after all.
  void close(Number lane, Number point);

  // For an event that is recorded before open(). This gives a spare one, or null if the caller has to make
  // it. May throw std::bad_alloc.
  CUevent lend();
  // The next open() gives this event.
  void take_back(CUevent event) { spare_.push_back(event); }

  struct Checkpoint {
    Number point = 0;
    CUevent event = nullptr;
  };
  // Its event is null if the lane has none.
  [[nodiscard]] Checkpoint newest_on(Number lane) const;
  // Null if the point has been reached.
  [[nodiscard]] CUevent event_at(Number lane, Number point) const;
  struct Retired {
    Number point = 0;  // The last one reached, or 0.
    std::size_t events = 0;
  };
  // Recycles the lane's events that have completed. The driver is called only for those after
  // `known_reached`.
  Retired retire(Number lane, Number known_reached);

  // Whether an event for a point up to this one has yet to be retired.
  [[nodiscard]] bool any_up_to(Number point) const;
  [[nodiscard]] bool empty() const { return lanes_.empty(); }
  // For a walk during which lanes are retired. Starts with nothing.
  [[nodiscard]] std::optional<Number> lane_after(std::optional<Number> lane) const;
  // The events died with their context.
  void forget();

 private:
  Barrier& barrier_;
  std::map<Number, std::deque<Checkpoint>> lanes_;
  // A loop empties its lane in every round, and a new one uses the heap.
  decltype(lanes_)::node_type spare_lane_;
  std::vector<CUevent> spare_;  // Has room for every event, so that retiring cannot fail.
  std::size_t created_ = 0;
};

}  // namespace cupool
