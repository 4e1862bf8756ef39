#pragma once

#include <mutex>

#include "shim/memory/cuda_pool.h"

namespace cupool {

class DevicePool final : public CudaPool {
 public:
  using CudaPool::CudaPool;

  CUresult fill(Address address, Bytes bytes, unsigned char value, CUstream stream) override;
  void forget_all() override;

 private:
  CUresult allocate_from_driver(Address* base, Bytes size) override;
  CUresult free_to_driver(Range range) override;
  Bytes available() override;

  std::mutex fill_mutex_;
  CUstream fill_stream_ = nullptr;
};

}  // namespace cupool
