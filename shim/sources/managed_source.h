// Managed segments. They keep their pages while they are cached, which is what saves the page faults.
#pragma once

#include "pool/cache/budget.h"
#include "shim/sources/driver_source.h"
#include "shim/sources/other_caches.h"

namespace cupool {

// Whether blocks can share a segment unnoticed. Without concurrent access, the host may touch a block only
// while the GPU uses nothing with the same attachment. With several contexts, all of them can reach it.
bool can_pool_managed_memory(const Context& context);
// Call once for each allocation that could be pooled. See FaultBalance.
bool reuse_of_managed_memory_pays(Bytes bytes);
// Call at the free of a block with advice or prefetches, if it will be cleared. Those bring pages to the host
// without the faults that would show what reuse costs.
void charge_for_hinted_block(Range block, bool read_mostly);

class ManagedSource final : public DriverSource {
 public:
  // `attach` is 0 for the usual CU_MEM_ATTACH_GLOBAL.
  ManagedSource(Context& context, void* owner, unsigned attach, Budget& budget, OtherCaches& other_caches)
      : DriverSource(context, owner),
        attach_(attach_flags(attach)),
        budget_(budget),
        other_caches_(other_caches) {}

  static unsigned attach_flags(unsigned attach) {
    return attach != 0 ? attach : unsigned{CU_MEM_ATTACH_GLOBAL};
  }

  Bytes available(Bytes wanted) override;
  Bytes empty_other_caches(Urgency urgency) override {
    return other_caches_.empty_for_managed_memory(urgency);
  }
  void look_around() override;
  Cleared clear(Range range) override;
  [[nodiscard]] std::chrono::nanoseconds cost_of_a_miss(Bytes bytes) const override;
  [[nodiscard]] bool other_contexts_may_use_it() const override;
  CUresult wait_through_real_free() override;

 private:
  CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) override;
  CUresult free_to_driver(Range range) override { return driver::cuMemFree_v2(range.base); }

  const unsigned attach_;
  Budget& budget_;
  OtherCaches& other_caches_;
  // Reading it takes longer than a small allocation, so only cupool's own thread does.
  std::atomic<Bytes> free_on_host_ = Budget::kUnlimited;
};

}  // namespace cupool
