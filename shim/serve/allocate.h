// An allocation, from the program's call to its block.
#pragma once

#include <functional>

#include "shim/serve/admission.h"

namespace cupool {

// Makes the program's own call of the driver, and stores the address that it gave.
using DriverAllocation = std::function<CUresult(Address&)>;

struct Served {
  CUresult result = CUDA_SUCCESS;
  // 0 after a failure, as with the driver. Nothing if the driver has stored its own answer.
  std::optional<Address> address;
  Reason reason = Reason::none;  // Why the driver was asked.
};

// A synchronous allocation. With 0 `bytes` it is the driver's, as for arguments that the driver would reject.
Served allocate(Bytes bytes, MemoryKind kind, unsigned host_flags, const DriverAllocation& by_driver);
// The pool's part of any allocation.
Served serve(CudaPool& pool, Bytes bytes, Stream stream);

}  // namespace cupool
