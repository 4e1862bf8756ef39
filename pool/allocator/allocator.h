// The sequence of an allocation: a hit, a miss, and growth. The library, replay and the tests all run it.
#pragma once

#include <span>

#include "pool/allocator/cleaner.h"
#include "pool/allocator/segment_source.h"
#include "pool/reclaim/pool_cache.h"

namespace cupool {

class Allocator {
 public:
  // `cleaner` is null for a pool that does not clear.
  Allocator(PoolCache& cache, SegmentSource& source, Cleaner* cleaner = nullptr)
      : pool_(cache.pool()), cache_(cache), source_(source), cleaner_(cleaner) {}
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;

  // Throws std::bad_alloc, with nothing lost, if the host has no memory for the records.
  Allocation allocate(const Request& request) {
    Allocation allocation = pool_.take(request);
    if (!allocation) allocation = allocate_on_miss(request);
    return allocation;
  }
  // For memory that the caller can do without: it neither waits nor makes anything go back, and leaves
  // everything to an allocation that has run out. 0 if there is none.
  Address allocate_if_there_is_room(const Request& request, bool may_grow);
  // Counts a block that the caller got from the driver itself. Gives its serial number.
  std::uint64_t adopt(Address address, const Request& request, Nanoseconds driver_time);
  void count_failure(const Request& request, Outcome outcome);
  // Gives the bytes that did not fit.
  Bytes preallocate(std::span<const BlockBatch> batches);

  // Finishes a free for which no work is outstanding. A direct block goes back through the sink.
  void free(const Claim& claim);
  // The memory died with its context. The statistics stay.
  void forget();

 private:
  class Refused;

  [[gnu::noinline]] Allocation allocate_on_miss(const Request& request);
  Allocation take_once_settled(Effort effort, const Request& request);
  Allocation take_once_oldest_frees_finish(const Request& request);
  Allocation take_once_cleared(const Request& request, Otherwise otherwise);
  Growth plan_growth(const Request& request, bool exact);
  Allocation run_out(const Request& request, Allocation refusal, std::uint64_t returns_before);
  Allocation grow(const Request& request, const Growth& growth);
  Bytes obtainable(Bytes wanted);

  Pool& pool_;
  PoolCache& cache_;
  SegmentSource& source_;
  Cleaner* const cleaner_;
  // The source has given memory that blocks cannot share, so each block is a direct one from then on.
  std::atomic<bool> unpoolable_ = false;
};

}  // namespace cupool
