// A pool over a backend that hands out made-up addresses and remembers what it gave.
#pragma once

#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "pool/checker.h"
#include "pool/pool.h"

namespace cupool {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

class FakeBackend : public Backend {
 public:
  explicit FakeBackend(Bytes capacity) : capacity_(capacity) {}

  Acquired acquire(Bytes size, SegmentKind /*kind*/) override {
    const std::scoped_lock lock(mutex_);
    if (size > capacity_ - held_) return {Outcome::out_of_memory};
    // Segments touch, so a merge across them would show.
    const Address base = std::exchange(next_, next_ + round_up(size, kPage));
    ranges_[base] = size;
    peak_ = std::max(peak_, held_ += size);
    return {Outcome::ok, 0, base};
  }
  void release(Range range) override {
    if (on_release) on_release(range);
    forget(range);
  }
  void forget(Range range) override {
    const std::scoped_lock lock(mutex_);
    require(ranges_.at(range.base) == range.size, "released a range of the wrong size");
    ranges_.erase(range.base);
    held_ -= range.size;
  }
  Bytes available() override { return capacity_ - held(); }
  void settle(Effort effort) override {
    if (on_settle) on_settle(effort);
  }

  bool await_oldest_frees() override { return on_await && on_await(); }

  Bytes held() {
    const std::scoped_lock lock(mutex_);
    return held_;
  }
  [[nodiscard]] Bytes peak() const { return peak_; }
  bool covers(Address address, Bytes size) {
    const std::scoped_lock lock(mutex_);
    auto after = ranges_.upper_bound(address);
    return after != ranges_.begin() && address + size <= std::prev(after)->first + std::prev(after)->second;
  }

  std::function<void(Effort)> on_settle;
  std::function<bool()> on_await;
  std::function<void(Range)> on_release;

 private:
  std::mutex mutex_;
  const Bytes capacity_;
  Bytes held_ = 0;
  Bytes peak_ = 0;
  Address next_ = Address{1} << 40;
  std::map<Address, Bytes> ranges_;
};

struct FakeSetup {
  Bytes capacity = 80 * kGiB;
  std::optional<Quota> limit;
  std::optional<Quota> cache_limit;
  PoolConfig config{32 * kMiB};
};

struct FakePool {
  explicit FakePool(const FakeSetup& setup = {})
      : backend(setup.capacity),
        budget(setup.capacity, setup.limit, setup.cache_limit),
        pool(setup.config, backend, budget) {}

  Address allocate(Bytes bytes) { return pool.allocate({bytes}).address; }
  void free(Address address) {
    const Claim claim = pool.begin_free(address);
    require(static_cast<bool>(claim), "a live block could not be freed");
    if (claim.direct) return pool.give_back_direct(claim);
    if (pool.finish_free(claim, 0)) pool.trim(Urgency::if_idle);
  }
  void check() {
    const std::vector<std::string> violations = find_violations(pool.snapshot());
    if (!violations.empty()) throw std::logic_error(violations.front());
  }

  FakeBackend backend;
  Budget budget;
  Pool pool;
};

}  // namespace cupool
