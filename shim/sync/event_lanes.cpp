#include "shim/sync/event_lanes.h"

#include <algorithm>

#include "shim/interpose/scopes.h"

namespace cupool {

std::size_t EventLanes::events_on(Number lane) const {
  const auto known = lanes_.find(lane);
  return known != lanes_.end() ? known->second.size() : 0;
}

CUevent EventLanes::lend() {
  if (spare_.empty()) {
    if (spare_.capacity() <= created_) spare_.reserve(2 * created_ + 1);
    ++created_;
    return nullptr;
  }
  CUevent event = spare_.back();
  spare_.pop_back();
  return event;
}

CUevent EventLanes::open(Number lane) {
  CUevent event = lend();
  if (event == nullptr && barrier_.create_event(&event) != CUDA_SUCCESS) return nullptr;
  take_back(event);
  auto place = lanes_.find(lane);
  if (place == lanes_.end() && spare_lane_) {
    spare_lane_.key() = lane;
    place = lanes_.insert(std::move(spare_lane_)).position;
  }
  (place != lanes_.end() ? place->second : lanes_[lane]).emplace_back();
  return event;
}

void EventLanes::close(Number lane, Number point) {
  std::deque<Checkpoint>& checkpoints = lanes_.at(lane);
  if (point == 0) return checkpoints.pop_back();
  checkpoints.back() = {point, spare_.back()};
  spare_.pop_back();
}

EventLanes::Checkpoint EventLanes::newest_on(Number lane) const {
  return events_on(lane) != 0 ? lanes_.at(lane).back() : Checkpoint();
}

CUevent EventLanes::event_at(Number lane, Number point) const {
  const auto known = lanes_.find(lane);
  if (known == lanes_.end()) return nullptr;
  const auto checkpoint = std::ranges::lower_bound(known->second, point, {}, &Checkpoint::point);
  return checkpoint != known->second.end() && checkpoint->point == point ? checkpoint->event : nullptr;
}

EventLanes::Retired EventLanes::retire(Number lane, Number known_reached) {
  std::optional<RelaxedCapture> relaxed;
  std::deque<Checkpoint>& checkpoints = lanes_.at(lane);
  const auto reached = [&](const Checkpoint& checkpoint) {
    if (checkpoint.point <= known_reached) return true;
    if (!relaxed) relaxed.emplace();
    return driver::cuEventQuery(checkpoint.event) == CUDA_SUCCESS;
  };
  // A lane's events complete in order.
  auto end = checkpoints.begin();
  if (end != checkpoints.end() && reached(*end))
    end = std::partition_point(end + 1, checkpoints.end(), reached);
  Retired retired;
  for (auto done = checkpoints.begin(); done != end; ++done) {
    retired = {done->point, retired.events + 1};
    spare_.push_back(done->event);
  }
  checkpoints.erase(checkpoints.begin(), end);
  if (checkpoints.empty()) spare_lane_ = lanes_.extract(lane);
  return retired;
}

bool EventLanes::any_up_to(Number point) const {
  return std::ranges::any_of(lanes_, [point](const auto& lane) {
    return !lane.second.empty() && lane.second.front().point <= point;
  });
}

std::optional<EventLanes::Number> EventLanes::lane_after(std::optional<Number> lane) const {
  const auto next = lane ? lanes_.upper_bound(*lane) : lanes_.begin();
  return next != lanes_.end() ? std::optional(next->first) : std::nullopt;
}

void EventLanes::forget() {
  lanes_.clear();
  spare_.clear();
  created_ = 0;
}

}  // namespace cupool
