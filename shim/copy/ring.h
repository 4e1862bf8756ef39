// A block of the staging pool, which is pinned memory that no statistic or trace shows.
#pragma once

#include <memory>

#include "shim/memory/cuda_pool.h"

namespace cupool {

class Ring {
 public:
  // There is no ring until the process has copied enough to pay for one. This copy has `bytes_to_copy`.
  Ring(Context& context, const PoolIdentity& identity, Bytes bytes_to_copy);
  ~Ring();
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  // 0 if there is none.
  [[nodiscard]] Address address() const { return address_; }
  // Whether there is none because the process has not copied enough.
  [[nodiscard]] bool is_too_early() const { return is_too_early_; }
  // For a ring that transfers on that stream still read.
  void free_after(CUstream stream);
  // For a ring that a transfer may reach at any time. It goes with its context.
  void abandon() {
    address_ = 0;
    transit_.reset();
  }

 private:
  CudaPool* pool_ = nullptr;
  std::unique_ptr<PoolCache::Transit> transit_;
  Address address_ = 0;
  bool is_too_early_ = false;
};

}  // namespace cupool
