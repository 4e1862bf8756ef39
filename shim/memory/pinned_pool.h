#pragma once

#include <mutex>
#include <set>

#include "shim/memory/cuda_pool.h"

namespace cupool {

class PinnedPool final : public CudaPool {
 public:
  PinnedPool(Context& context, PoolIdentity identity, Budget& budget, PinnedPool* sibling)
      : CudaPool(context, identity, budget), sibling_(sibling) {}

  // The context's pinned pool that was made before this one.
  [[nodiscard]] PinnedPool* sibling() const { return sibling_; }
  CUresult fill(Address address, Bytes bytes, unsigned char value, CUstream stream) override;

 private:
  CUresult allocate_from_driver(Address* base, Bytes size) override;
  CUresult free_to_driver(Range range) override;
  void forget(Range range) override;
  Bytes available() override;

  void* allocate_huge(Bytes size);
  bool take_if_huge(Address base);

  PinnedPool* const sibling_;
  std::mutex huge_mutex_;
  std::set<Address> huge_segments_;
};

inline void* as_pointer(Address address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline Address as_address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace cupool
