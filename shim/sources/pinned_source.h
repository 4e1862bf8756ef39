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
  PinnedSource(Context& context, void* owner, const PoolIdentity& identity, const Budget& budget)
      : DriverSource(context, owner), identity_(identity), budget_(budget) {}

  Bytes available(Bytes wanted) override;
  Cleared clear(Range range) override;
  [[nodiscard]] std::chrono::nanoseconds cost_of_a_miss(Bytes bytes) const override;
  Bytes forget_context() override;
  void leave_out_of_forks(Range unused) override;

 private:
  CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) override;
  CUresult free_to_driver(Range range) override;

  bool has_one_address(Address base) override;
  [[nodiscard]] void* map_and_register(Bytes size) const;
  CUresult unpin(Range range, bool own);

  const PoolIdentity identity_;
  const Budget& budget_;
  struct Mapping {
    Bytes size = 0;
    bool own = false;  // cupool mapped it, and has to unmap it.
  };
  using Mappings = std::map<Address, Mapping>;

  // A signal handler that forks needs it, so it is locked with signals blocked, and never across a call of
  // the driver or the heap.
  std::mutex mappings_mutex_;
  Mappings mappings_;
};

}  // namespace cupool
