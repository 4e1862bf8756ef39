// An allocator over a source that hands out made-up addresses and remembers what it gave.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>
#include <utility>

#include "pool/allocator/allocator.h"

namespace cupool {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

class FakeSource : public SegmentSource, public SegmentSink, public Waiter, public Cleaner {
 public:
  explicit FakeSource(Bytes capacity) : capacity_(capacity) {}

  Acquired acquire(Bytes size, SegmentKind kind) override {
    const std::scoped_lock lock(mutex_);
    if (size > capacity_ - held_) {
      ++refusals;
      return {Outcome::out_of_memory};
    }
    // Segments touch, so a merge across them would show.
    const Address base = std::exchange(next_, next_ + round_up(size, kPage));
    ranges_[base] = size;
    taken += size;
    if (kind == SegmentKind::direct) direct_.insert(base);
    peak_ = std::max(peak_, held_ += size);
    return {Outcome::ok, 0, base};
  }
  bool begin_releases(Urgency urgency) override {
    if (may_release && !may_release(urgency)) return false;
    run_.lock();
    return true;
  }
  Released release(Range range) override {
    if (on_release) on_release(range);
    forget(range);
    returned_ += range.size;
    return Released::go_on;
  }
  Bytes end_releases() override {
    const std::scoped_lock lock(std::adopt_lock, run_);
    return std::exchange(returned_, 0);
  }
  void forget(Range range) override {
    const std::scoped_lock lock(mutex_);
    require(ranges_.at(range.base) == range.size, "released a range of the wrong size");
    ranges_.erase(range.base);
    direct_.erase(range.base);
    held_ -= range.size;
  }
  Bytes available(Bytes /*wanted*/) override { return capacity_ - held(); }
  void settle(Effort effort) override {
    if (on_settle) on_settle(effort);
  }

  bool await_oldest_frees(Nanoseconds /*deadline*/) override { return on_await && on_await(); }

  bool clear_for(Bytes bytes, Otherwise /*otherwise*/) override { return on_clear && on_clear(bytes); }

  Bytes held() {
    const std::scoped_lock lock(mutex_);
    return held_;
  }
  [[nodiscard]] Bytes peak() const { return peak_; }
  bool is_direct(Address base) {
    const std::scoped_lock lock(mutex_);
    return direct_.contains(base);
  }
  bool covers(Address address, Bytes size) {
    const std::scoped_lock lock(mutex_);
    auto after = ranges_.upper_bound(address);
    return after != ranges_.begin() && address + size <= std::prev(after)->first + std::prev(after)->second;
  }

  std::function<void(Effort)> on_settle;
  std::function<bool()> on_await;
  std::function<bool(Bytes)> on_clear;
  std::function<void(Range)> on_release;
  std::function<bool(Urgency)> may_release;
  int refusals = 0;
  Bytes taken = 0;

 private:
  std::mutex run_;
  Bytes returned_ = 0;
  std::mutex mutex_;
  const Bytes capacity_;
  Bytes held_ = 0;
  Bytes peak_ = 0;
  Address next_ = Address{1} << 40;
  std::map<Address, Bytes> ranges_;
  std::set<Address> direct_;
};

struct FakeSetup {
  Bytes capacity = 80 * kGiB;
  std::optional<Quota> limit;
  std::optional<Quota> cache_limit;
  PoolConfig config{32 * kMiB};
  double fits_percent = kDefaultFitsPercent;
  Bytes largest_cached = kUnlimited;
  Neighbours* neighbours = nullptr;
};

struct FakePool {
  explicit FakePool(const FakeSetup& setup = {})
      : source(setup.capacity),
        broker(slack_share(setup.fits_percent).of(setup.capacity), setup.neighbours),
        budget({setup.capacity, setup.limit, setup.cache_limit, setup.fits_percent, setup.largest_cached},
               broker.allowance()),
        pool(setup.config, budget) {
    broker.join(cache);
  }

  Address allocate(Bytes bytes) { return allocator.allocate({bytes}).address; }
  void free(Address address) {
    const Claim claim = pool.begin_free(address);
    require(static_cast<bool>(claim), "a live block could not be freed");
    allocator.free(claim);
  }
  void check() const {
    const std::vector<std::string> violations = find_violations(pool.snapshot());
    if (!violations.empty()) throw std::logic_error(violations.front());
  }
  [[nodiscard]] ArenaTotals totals() const { return pool.sums().totals; }
  [[nodiscard]] Counters counters() const { return pool.sums().counters; }

  FakeSource source;
  Broker broker;
  Budget budget;
  Pool pool;
  PoolCache cache{pool, source, source, broker};
  Allocator allocator{cache, source, &source};
};

}  // namespace cupool
