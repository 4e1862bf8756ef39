// A call with pageable copies, from the program's arguments to the way that makes it.
#pragma once

#include "shim/copy/staged_copy.h"

namespace cupool {

// Asking the driver what lies at each end would add over 3% to a smaller copy, so those are counted together,
// whatever their memory.
inline constexpr Bytes kSmallestExamined = kSmallestStagedCopy;
// A bound on a copy's size that keeps every sum from overflowing.
inline constexpr Bytes kBeyondAnyCopy = Bytes{1} << 48;

// Counts the call, and stages it where that is allowed and faster.
CUresult serve_copy(const CopyCall& call);

}  // namespace cupool
