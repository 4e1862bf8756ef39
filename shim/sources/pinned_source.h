// Pinned segments: the driver's own, or mappings of cupool's that are registered with it.
#pragma once

#include <map>
#include <mutex>

#include "pool/cache/budget.h"
#include "pool/formats/identity.h"
#include "shim/sources/driver_source.h"

namespace cupool {

class PinnedSource final : public DriverSource {
 public:
  PinnedSource(Context& context, void* owner, const PoolIdentity& identity, Budget& budget)
      : DriverSource(context, owner), identity_(identity), budget_(budget) {}

  Bytes available(Bytes wanted) override;
  CUresult free_to_driver(Range range) override;
  void finish_frees(bool may_defer) override;
  void finish_deferred_frees() override;
  void forget_context() override;
  // For a part of a segment that is never used again: a forked child does not get it.
  void leave_out_of_forks(Range unused);

 private:
  CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) override;
  bool has_one_address(Address base) override;
  [[nodiscard]] void* map_and_register(Bytes size) const;
  CUresult unpin(Range range, bool own);

  const PoolIdentity identity_;
  Budget& budget_;
  struct Mapping {
    Bytes size = 0;
    bool own = false;  // cupool mapped it, and has to unmap it.
  };
  using Mappings = std::map<Address, Mapping>;

  // A signal handler that forks needs it, so it is locked with signals blocked, and never across a call of
  // the driver or the heap.
  std::mutex mappings_mutex_;
  Mappings mappings_;
  // Unmapping takes six times as long as unregistering. So it is done with launches free to go on, and if the
  // allowance has room for the pages meanwhile, on cupool's own thread.
  Mappings unregistered_;
  Mappings left_for_later_;
  std::atomic<std::size_t> being_unmapped_ = 0;
};

}  // namespace cupool
