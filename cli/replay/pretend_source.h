// Address ranges that stand for no memory, up to a capacity.
#pragma once

#include <map>
#include <utility>

#include "pool/allocator/segment_source.h"
#include "pool/reclaim/segment_sink.h"

namespace cupool {

class PretendSource final : public SegmentSource, public SegmentSink {
 public:
  explicit PretendSource(Bytes capacity) : left_(capacity) {}

  Acquired acquire(Bytes size, SegmentKind /*kind*/) override {
    if (size > left_) return {Outcome::out_of_memory};
    left_ -= size;
    const auto released = released_.find(size);
    if (released != released_.end()) return {.base = released_.extract(released).mapped()};
    return {.base = std::exchange(next_, next_ + round_up(size, kPage))};
  }
  Bytes available(Bytes /*wanted*/) override { return left_; }

  bool begin_releases(Urgency urgency) override {
    run_ = WorkOfARun(urgency);
    return true;
  }
  Released release(Range range) override {
    forget(range);
    returned_ += range.size;
    return run_.add(range);
  }
  Bytes end_releases() override { return std::exchange(returned_, 0); }
  void forget(Range range) override {
    left_ += range.size;
    if (released_.size() < kMostRemembered) released_.emplace(range.size, range.base);
  }

 private:
  // Addresses are reused by size, so a long trace cannot run out of them. This bounds the memory for that.
  static constexpr std::size_t kMostRemembered = 65536;

  Bytes left_;
  Bytes returned_ = 0;
  WorkOfARun run_{Urgency::now};
  Address next_ = Address{1} << 40;
  std::multimap<Bytes, Address> released_;
};

}  // namespace cupool
