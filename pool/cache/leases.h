// A pool's leases. Their blocks are not in the pool's records until the lease ends.
//
// Functions that take the PoolState need the pool's lock, which comes before a lease's. The others need none.
#pragma once

#include <optional>

#include "pool/cache/lease.h"
#include "pool/cache/pool_state.h"
#include "pool/cache/request.h"

namespace cupool {

class Leases {
 public:
  // Threads take the leases in turn, and share them if there are more threads than this.
  static constexpr unsigned kCount = 32;

  static bool suits(const Request& request) {
    return request.bytes <= Lease::kLargestBlock && request.site == 0 && request.lane == kContextLane;
  }

  Lease& of_this_thread() {
    static constinit std::atomic<unsigned> threads = 0;
    static constinit thread_local unsigned number = kCount;
    if (number == kCount) number = threads++ % kCount;
    return each_[number];
  }

  // Empty once the lease is used up. If `may_be_peak` is set, the caller owes note_peaks().
  [[gnu::noinline]] Allocation take(Lease& lease, Bytes bytes, bool& may_be_peak);
  [[gnu::noinline]] static Claim begin_free(Lease& lease, Address address);
  // Nothing if the lease has ended since the free began.
  [[gnu::noinline]] std::optional<Deferral> finish_free(const Claim& claim, BlockState next,
                                                        Nanoseconds waited);

  // Leases the block `run`, whose records are set aside, and takes the first block from it.
  Allocation begin(PoolState& state, Lease& lease, Lease::Terms terms, Bytes bytes);
  void end(PoolState& state, Lease& lease);
  [[gnu::noinline]] void end_at(PoolState& state, Address address);
  [[gnu::noinline]] void end_all(PoolState& state);
  [[gnu::noinline]] void note_peaks(PoolState& state);
  [[nodiscard]] bool any_active() const { return active_ != 0; }

  // These two read all leases at one moment, under the pool's lock, and leave them running.
  void end_all_in(PoolState& copy) const;
  void add_to(const Arena& arena, ArenaTotals& totals, Counters& counters) const;

  bool responsive(std::chrono::milliseconds patience);

 private:
  // Bytes as requested and as rounded. One word holds both, so that peaks stay exact for one shared write.
  struct Sums {
    static constexpr Bytes kMost = 0xFFFF'FFFF;
    static Sums from(std::uint64_t word) { return {word >> 32, word & kMost}; }
    [[nodiscard]] std::uint64_t word() const {
      return std::min(allocated, kMost) << 32 | std::min(occupied, kMost);
    }

    Bytes allocated = 0;
    Bytes occupied = 0;
  };

  // False if the pool may have reached a new peak.
  bool add_live(const Lease::Part& part);
  // Turns the lease's parts into ordinary blocks. Gives the bytes of the live ones.
  static Sums dissolve(PoolState& state, const Lease& lease);
  template <typename Visit>
  void visit_all_at_once(Visit visit) const;

  unsigned active_ = 0;
  alignas(64) std::atomic<std::uint64_t> live_ = 0;
  std::atomic<std::uint64_t> room_below_peaks_ = 0;
  std::array<Lease, kCount> each_;
};

}  // namespace cupool
