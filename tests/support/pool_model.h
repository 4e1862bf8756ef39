// Drives a pool with arbitrary operations and checks it against an independent model after each one.
//
// Happens-before is kept as plain sets of the frees that each stream is ordered after, which shares nothing
// with the pool's ticks and marks. Violations throw std::logic_error.
#pragma once

#include <array>
#include <set>

#include "tests/support/fake_pool.h"

namespace cupool {

class PoolModel {
 public:
  // `choose(n)` gives a number below n.
  using Choose = std::function<std::uint64_t(std::uint64_t)>;

  explicit PoolModel(Choose choose) : choose_(std::move(choose)), fake_(random_setup()) {
    for (Stream& stream : streams_) stream.lane = next_lane_++;
    fake_.source.on_settle = [this](Effort effort) {
      if (effort != Effort::poll) synchronize_all();
    };
    fake_.source.on_release = [this](Range range) {
      require_unoccupied(range, {});
      for (std::vector<Range>* ranges : {&exported_, &sealed_, &soiled_, &being_cleared_})
        std::erase_if(*ranges, [&](Range block) { return overlap(block, range); });
      for (const auto& [address, size] : live_)
        require(!overlap({address, size}, range), "released a live block");
    };
    fake_.source.on_clear = [this](Bytes bytes) {
      const Pool::Dirty dirty = fake_.pool.dirty_for(bytes);
      if (!dirty.waiting && !dirty.shared && !dirty.clearing) return false;
      begin_clearing(dirty.shared);
      if (choose_(4) == 0) return false;
      finish_clearing();
      return true;
    };
    fake_.source.may_release = [this](Urgency urgency) { return urgency == Urgency::now || choose_(8) != 0; };
    if (choose_(4) == 0)
      fake_.allocator.preallocate(
          std::vector<BlockBatch>{{1, 40 * kMiB}, {3, 6 * kMiB, true}, {100, 4 * kKiB, true}});
  }

  void step() {
    Stream& stream = streams_.at(choose_(streams_.size()));
    Event& event = events_.at(choose_(events_.size()));
    switch (choose_(24)) {
      case 0:
      case 1:
      case 2:
      case 3:
        allocate(nullptr);
        break;
      case 4:
      case 5:
      case 6:
      case 7:
      case 8:
        allocate(pinned_ ? nullptr : &stream);
        break;
      case 9:
      case 10:
        free_now();
        break;
      case 11:
      case 12:
      case 13:
      case 14:
      case 15:
        free_later(pinned_ ? nullptr : &stream);
        break;
      case 16:
        free_later(nullptr);
        break;
      case 17:
      case 18:
        event = {stream.after, fake_.pool.mark(stream.lane)};
        break;
      case 19:
      case 20:
        stream.after.insert(event.after.begin(), event.after.end());
        fake_.pool.follow(stream.lane, event.mark);
        break;
      case 21:
        choose_(2) == 0 ? complete(event) : complete({stream.after, fake_.pool.mark(stream.lane)});
        break;
      case 22:
        misuse();
        break;
      default:
        rare_step(stream);
    }
    if (fake_.pool.batch_is_due() || choose_(16) == 0) begin_clearing(false);
    if (choose_(4) == 0) finish_clearing();
    check_figures();
    require(fake_.source.held() == fake_.budget.held() && fake_.source.peak() <= fake_.budget.limit(),
            "the budget is off");
    const ArenaTotals totals = fake_.pool.snapshot().arena.totals();
    require(leasing_ || fake_.broker.allowance().charged() ==
                            fake_.budget.charge_for({totals.cached, 0, totals.at_risk}),
            "the charge is off");
  }

  Counters counters() { return fake_.counters(); }

 private:
  using Frees = std::set<std::uint64_t>;
  struct Stream {
    Lane lane = 0;
    Frees after;
  };
  struct Event {
    Frees after;
    Mark mark;
  };

  static bool overlap(Range left, Range right) {
    return left.base < right.base + right.size && right.base < left.base + left.size;
  }

  static void cut_out(std::vector<Range>& ranges, Range hole) {
    const Address hole_end = hole.base + hole.size;
    for (const Range old : std::exchange(ranges, {})) {
      const Address end = old.base + old.size;
      if (old.base < hole.base) ranges.push_back({old.base, std::min(end, hole.base) - old.base});
      if (end > hole_end)
        ranges.push_back({std::max(old.base, hole_end), end - std::max(old.base, hole_end)});
    }
  }

  FakeSetup random_setup() {
    FakeSetup setup{choose_(2) == 0 ? 300 * kMiB : 20 * kGiB};
    if (choose_(3) == 0) setup.limit = Quota{200 * kMiB, {}};
    if (choose_(3) == 0) setup.cache_limit = Quota{choose_(64) * kMiB, {}};
    setup.config = {.segment_size = kPage << choose_(7),
                    .carve = choose_(8) != 0,
                    .isolates = choose_(3) == 0,
                    .frees_wait = choose_(2) != 0,
                    .idle_release = std::chrono::milliseconds(5),
                    .clears = choose_(2) == 0};
    if (choose_(2) == 0) setup.fits_percent = 50;
    if (choose_(2) == 0) setup.largest_cached = 32 * kMiB;
    setup.config.rounds_to_pages = !pinned_;
    if (leasing_) setup.config.lease_threshold = 0;
    return setup;
  }

  void check_figures() {
    fake_.check();
    require(fake_.totals().live_blocks == live_.size(), "the live blocks differ");
    const Counters counters = fake_.counters();
    require(counters.allocations == serials_.size(),
            "the allocations are miscounted, or share a serial number");
    require(counters.peak_allocated_bytes == peak_, "the peak is not exact");
  }

  Bytes random_size() {
    if (leasing_ && choose_(4) != 0) return 1 + choose_(choose_(2) == 0 ? kUnit : Lease::kLargestBlock);
    constexpr std::array kLargest{kUnit, 8 * kKiB, kMiB, kMiB, 4 * kMiB, 12 * kMiB, 64 * kMiB, 64 * kMiB};
    return choose_(200) == 0 ? 4 * kGiB + choose_(kGiB) : 1 + choose_(kLargest.at(choose_(kLargest.size())));
  }

  void require_unoccupied(Range range, const Frees& ordered_after) const {
    for (const auto& [number, freed] : occupied_) {
      require(!overlap(range, freed) || ordered_after.contains(number),
              "earlier work can still touch the block");
    }
  }

  void begin_clearing(bool shared_too) {
    std::vector<Range> runs;
    runs.reserve(1 + choose_(DirtyRuns::kBatchRuns));
    batch_ = fake_.pool.begin_clearing(shared_too, runs.capacity(), runs);
    for (const Range run : runs) {
      require_unoccupied(run, {});
      for (const auto& [address, size] : live_)
        require(!overlap(run, {address, size}), "cleared a live block");
      for (const Range kept : sealed_) require(!overlap(run, kept), "cleared a sealed block");
      being_cleared_.push_back(run);
    }
  }

  void finish_clearing() {
    for (const Range run : std::exchange(being_cleared_, {})) cut_out(soiled_, run);
    fake_.pool.finish_clearing(batch_);
  }

  // A block that comes straight from a free on a stream is cleared by whoever takes it. Such a block is never
  // pinned, so no child shares it.
  void require_fresh(const Allocation& got, Range range) {
    for (const Range kept : sealed_)
      require(got.freed_at.tick != 0 || !overlap(range, kept), "a sealed block was reused");
    for (const Range run : being_cleared_) require(!overlap(range, run), "a block is still being cleared");
    if (!fake_.pool.config().clears) return;
    for (const Range old : soiled_)
      require(got.freed_at.tick != 0 || !overlap(range, old), "a block has old bytes");
    cut_out(soiled_, range);
    if (!fake_.source.is_direct(range.base)) soiled_.push_back(range);
  }

  void allocate(const Stream* stream) {
    const Bytes bytes = random_size();
    const Allocation got = fake_.allocator.allocate(
        {bytes, static_cast<SiteId>(choose_(3)), stream != nullptr ? stream->lane : kContextLane});
    if (got.outcome != Outcome::ok) return;
    const Range range{got.address, bytes};
    require(got.address % (bytes > kLargestSmall ? kPage : kUnit) == 0, "the block is misaligned");
    require(fake_.source.covers(got.address, bytes), "the block is outside its segment");
    for (const auto& [address, size] : live_)
      require(!overlap(range, {address, size}), "two live blocks overlap");
    for (const Range block : exported_) require(!overlap(range, block), "an exported block was reused");
    require_unoccupied(range, stream != nullptr ? stream->after : Frees());
    require_fresh(got, range);
    live_[newest_ = got.address] = bytes;
    serials_.insert(got.serial);
    Bytes allocated = 0;
    for (const auto& [address, size] : live_) allocated += size;
    peak_ = std::max(peak_, allocated);
    if (stream != nullptr) allocated_on_[got.address] = stream->after;
    if (leasing_ && choose_(16) != 0) return;
    const bool direct = fake_.source.is_direct(got.address);
    const auto found = fake_.pool.describe(got.address + (direct ? 0 : choose_(bytes)));
    require(found && found->address == got.address && found->requested == bytes,
            "an interior pointer is misdescribed");
  }

  // A correct program orders a block's free after its allocation.
  std::optional<std::pair<Range, Claim>> begin_any_free(Frees& after, bool exporting) {
    if (live_.empty()) return std::nullopt;
    const auto chosen = live_.contains(newest_) && choose_(2) == 0
                            ? live_.find(newest_)
                            : std::next(live_.begin(), static_cast<std::ptrdiff_t>(choose_(live_.size())));
    const Range range{chosen->first, chosen->second};
    if (exporting && choose_(20) == 0) fake_.pool.mark_exported(range.base);
    const Claim claim = fake_.pool.begin_free(range.base);
    require(static_cast<bool>(claim), "a live block could not be claimed");
    if (!leasing_ || choose_(8) == 0)
      require(!fake_.pool.begin_free(range.base), "a block was claimed twice");
    if ((claim.flags & kExported) == 0 && choose_(16) == 0) {
      fake_.pool.cancel_free(claim);
      return std::nullopt;
    }
    live_.erase(chosen);
    after.merge(allocated_on_[range.base]);
    allocated_on_.erase(range.base);
    if (!claim.direct) return std::pair(range, claim);
    fake_.allocator.free(claim);
    return std::nullopt;
  }

  void free_now() {
    Frees waited_for;
    auto begun = begin_any_free(waited_for, exporting_);
    if (!begun) return;
    auto& [range, claim] = *begun;
    for (const std::uint64_t number : waited_for) forget_part(number, range);
    if ((claim.flags & kExported) != 0) exported_.push_back(range);
    fake_.allocator.free(claim);
  }

  void free_later(Stream* stream) {
    Frees earlier;
    const auto begun = begin_any_free(earlier, false);
    if (!begun) return;
    // This free now stands for the earlier ones on the same bytes, which it comes after.
    for (const std::uint64_t number : earlier) forget_part(number, begun->first);
    const std::uint64_t number = next_free_++;
    occupied_.emplace(number, Range{begun->first.base, block_size_for(begun->first.size)});
    if (stream != nullptr) stream->after.insert(number);
    fake_.pool.defer_free(begun->second, stream != nullptr ? stream->lane : kContextLane);
  }

  void forget_part(std::uint64_t number, Range part) {
    std::vector<Range> rest;
    const auto [first, last] = occupied_.equal_range(number);
    for (auto piece = first; piece != last; ++piece) rest.push_back(piece->second);
    cut_out(rest, {part.base, block_size_for(part.size)});
    occupied_.erase(number);
    for (const Range piece : rest) occupied_.emplace(number, piece);
  }

  void complete(const Event& event) {
    for (const std::uint64_t number : event.after) occupied_.erase(number);
    for (const auto& [lane, tick] : event.mark) fake_.pool.pass({lane, tick});
  }

  void synchronize_all() {
    occupied_.clear();
    for (Stream& stream : streams_) stream.after.clear();
    fake_.pool.pass({kContextLane, fake_.pool.pending().now});
    for (Lane lane = 0; lane < next_lane_; ++lane) fake_.pool.pass({lane, fake_.pool.pending().now});
  }

  void misuse() {
    const Address address = (live_.empty() ? kPage : live_.begin()->first) + 8;
    require(!fake_.pool.begin_free(address), "an interior pointer was freed");
    fake_.pool.count_bad_free(address);
  }

  void rare_step(Stream& stream) {
    const std::uint64_t choice = choose_(40);
    if (choice < 10) stream = {next_lane_++, {}};
    if (choice >= 10 && choice < 14) synchronize_all();
    if (choice == 14) fake_.broker.give_back({.urgency = Urgency::now});
    if (choice == 16) fake_.broker.give_back({.bytes = choose_(64) * kMiB});
    if (choice == 17) {
      fake_.pool.seal_segments();
      for (const auto& [address, size] : live_) {
        if (!fake_.source.is_direct(address)) sealed_.push_back({address, size});
      }
    }
    if (choice == 15) {
      fake_.allocator.forget();
      live_.clear();
      allocated_on_.clear();
      for (std::vector<Range>* ranges : {&exported_, &sealed_, &soiled_, &being_cleared_}) ranges->clear();
      occupied_.clear();
    }
    fake_.broker.tend(time_ += choose_(4'000'000));
  }

  Choose choose_;
  const bool leasing_ = choose_(3) == 0;
  const bool exporting_ = choose_(2) == 0;
  const bool pinned_ = choose_(4) == 0;  // No such block is allocated or freed on a stream.
  FakePool fake_;
  std::set<std::uint64_t> serials_;
  Bytes peak_ = 0;
  Address newest_ = 0;
  std::map<Address, Bytes> live_;
  std::map<Address, Frees> allocated_on_;
  std::multimap<std::uint64_t, Range> occupied_;
  std::vector<Range> exported_;
  std::vector<Range> sealed_;
  std::vector<Range> soiled_;  // Handed out, and not cleared since.
  std::vector<Range> being_cleared_;
  std::uint64_t batch_ = 0;
  std::array<Stream, 4> streams_;
  std::array<Event, 3> events_;
  Lane next_lane_ = 0;
  std::uint64_t next_free_ = 0;
  Nanoseconds time_ = 0;
};

}  // namespace cupool
