#pragma once

#include "config/settings.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

// Whether an element is a number of equal channels. The packed, planar and compressed formats came later.
constexpr bool is_plain_format(CUarray_format format) { return format <= CU_AD_FORMAT_FLOAT; }

// Packed and compressed formats count as one byte for each channel.
constexpr Bytes channel_bytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return 4;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1:
    case CU_AD_FORMAT_UNORM_INT16X2:
    case CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1:
    case CU_AD_FORMAT_SNORM_INT16X2:
    case CU_AD_FORMAT_SNORM_INT16X4:
      return 2;
    default:
      return 1;
  }
}

}  // namespace cupool
