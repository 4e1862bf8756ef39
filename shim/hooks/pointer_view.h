// What an address is to the program, which sees blocks where the driver sees segments.
#pragma once

#include "shim/serve/admission.h"

namespace cupool {

struct PointerView {
  explicit PointerView(Address pointer)
      : pool(pool_holding(pointer)),
        block(pool != nullptr ? pool->pool().describe(pointer) : std::nullopt),
        for_driver(pool != nullptr && !block ? kNowhere : pointer) {}

  CudaPool* pool;  // Null outside cupool's segments.
  std::optional<BlockInfo> block;
  Address for_driver;
};

}  // namespace cupool
