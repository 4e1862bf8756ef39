// The guarantee of CUPOOL_FITS, against an adversary who sees the segments and frees so as to strand the
// most.
#include <cmath>
#include <random>

#include "tests/support/fake_pool.h"
#include "tests/unit/catch.h"

using namespace cupool;

namespace {

class Adversary {
 public:
  Adversary(unsigned seed, const FakeSetup& setup, Bytes room)
      : random_(seed), fake_(setup), room_(room), allowed_(Quota{0, setup.fits_percent}.of(room)) {}

  // Fills the cache with large segments, gets small blocks put into them, and then asks for all that it may.
  void round() {
    const Bytes large = size_between(8 * kMiB, room_ / 8);
    for (int again = 0; again < 3; ++again) free_all(fill(large, large));
    const Bytes small = size_between(large / 256, large);
    keep_one_in_each_segment(fill(small, random_() % 2 == 0 ? small : 4 * small));
    worst_stranded_ = std::max(worst_stranded_, fake_.totals().stranded());
    if (allowed_ - needed_ >= kPage) free_all({allocate((allowed_ - needed_) / kPage * kPage)});
    std::erase_if(kept_, [this](Address block) { return random_() % 8 == 0 && (free_all({block}), true); });
    fake_.check();
  }

  [[nodiscard]] Bytes worst_stranded() const { return worst_stranded_; }

 private:
  Bytes size_between(Bytes low, Bytes high) {
    const double ratio = static_cast<double>(high) / static_cast<double>(low);
    return static_cast<Bytes>(static_cast<double>(low) *
                              std::pow(ratio, std::uniform_real_distribution()(random_)));
  }

  Address allocate(Bytes bytes) {
    const Address block = fake_.allocate(bytes);
    require(block != 0, "the program ran out of memory within its share");
    needed_ += sizes_[block] = block_size_for(bytes);
    return block;
  }

  std::vector<Address> fill(Bytes low, Bytes high) {
    constexpr std::size_t kMostBlocks = 4000;
    std::vector<Address> blocks;
    for (Bytes bytes = 0; needed_ + block_size_for(bytes = size_between(low, high)) <= allowed_ &&
                          blocks.size() < kMostBlocks;)
      blocks.push_back(allocate(bytes));
    return blocks;
  }

  void free_all(const std::vector<Address>& blocks) {
    for (const Address block : blocks) {
      fake_.free(block);
      needed_ -= sizes_.extract(block).mapped();
    }
  }

  void keep_one_in_each_segment(std::vector<Address> blocks) {
    std::ranges::sort(blocks, {}, [this](Address block) { return sizes_.at(block); });
    std::set<Address> pinned_down;
    std::vector<Address> rest;
    for (const Address block : blocks) {
      const BlockInfo info = fake_.pool.describe(block).value();
      const bool strands = info.size < info.segment.size && pinned_down.insert(info.segment.base).second;
      (strands ? kept_ : rest).push_back(block);
    }
    free_all(rest);
  }

  std::mt19937_64 random_;
  FakePool fake_;
  Bytes room_;
  Bytes allowed_;
  Bytes needed_ = 0;
  Bytes worst_stranded_ = 0;
  std::map<Address, Bytes> sizes_;
  std::vector<Address> kept_;
};

}  // namespace

TEST_CASE("a program within its share never runs out, whatever the order of its frees") {
  for (const double share : {95.0, 70.0, 98.0, 100.0}) {
    double worst = 0;
    for (unsigned seed = 1; seed <= 6; ++seed) {
      INFO("share " << share << ", seed " << seed);
      const Bytes room = seed % 3 == 0 ? 139 * kGiB : 4 * kGiB;
      FakeSetup setup{.capacity = room, .fits_percent = share};
      if (seed % 2 == 0) setup = {.capacity = 2 * room, .limit = Quota{room, {}}, .fits_percent = share};
      Adversary adversary(seed, setup, room);
      for (int round = 0; round < 12; ++round) REQUIRE_NOTHROW(adversary.round());
      worst =
          std::max(worst, 100 * static_cast<double>(adversary.worst_stranded()) / static_cast<double>(room));
    }
    CHECK(worst <= 100 - share);
    // The adversary is a real one.
    CHECK(worst >= 0.8 * (100 - share));
  }
}

TEST_CASE("the share is of what is available, and holds across the pools of a device") {
  FakePool fake({8 * kGiB});
  const Range others{fake.source.acquire(4 * kGiB, SegmentKind::direct).base, 4 * kGiB};
  Pool second({32 * kMiB}, fake.budget);
  PoolCache cache(second, fake.source, fake.source, fake.broker);
  Allocator allocator(cache, fake.source);
  for (int block = 0; block < 500; ++block) {
    fake.allocate(2 * kMiB);
    allocator.allocate({2 * kMiB});
  }
  const Bytes at_risk = fake.totals().at_risk + second.sums().totals.at_risk;
  CHECK(at_risk <= others.size / 20);
  CHECK(at_risk > others.size / 40);
}
