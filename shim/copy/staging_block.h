// A block of the staging pool, which is pinned memory that no statistic or trace shows.
#pragma once

#include <memory>

#include "shim/memory/cuda_pool.h"

namespace cupool {

class StagingBlock {
 public:
  // There is no block until the process has copied enough to pay for one. This copy has `bytes_to_copy`.
  StagingBlock(Context& context, const PoolIdentity& identity, Bytes size, Bytes bytes_to_copy);
  ~StagingBlock();
  StagingBlock(const StagingBlock&) = delete;
  StagingBlock& operator=(const StagingBlock&) = delete;

  // 0 if there is none.
  [[nodiscard]] Address address() const { return address_; }
  // The block is reused only once the stream's work so far has finished.
  void free_after(CUstream stream);
  // For a block that a transfer may still reach. It goes with its context.
  void abandon() {
    address_ = 0;
    transit_.reset();
  }

 private:
  CudaPool* pool_ = nullptr;
  std::unique_ptr<PoolCache::Transit> transit_;
  Address address_ = 0;
};

}  // namespace cupool
