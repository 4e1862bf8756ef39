// Managed segments. They keep their pages while they are cached, which is what saves the page faults.
#pragma once

#include "pool/cache/budget.h"
#include "shim/sources/driver_source.h"

namespace cupool {

class ManagedSource final : public DriverSource {
 public:
  // `attach` is 0 for the usual CU_MEM_ATTACH_GLOBAL.
  ManagedSource(Context& context, void* owner, unsigned attach, Budget& budget)
      : DriverSource(context, owner), attach_(attach_flags(attach)), budget_(budget) {}

  static unsigned attach_flags(unsigned attach) {
    return attach != 0 ? attach : unsigned{CU_MEM_ATTACH_GLOBAL};
  }

  Bytes available(Bytes wanted) override;
  CUresult free_to_driver(Range range) override;

 private:
  CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) override;

  const unsigned attach_;
  Budget& budget_;
};

}  // namespace cupool
