// Large pageable copies go through pinned memory on several threads, where that is faster. docs/copies.md has
// the rules.
#pragma once

#include <functional>

#include "pool/base/reasons.h"
#include "pool/formats/json_writer.h"
#include "shim/copy/eligibility.h"
#include "shim/copy/stream_wait.h"

namespace cupool {

// Below this, sharing the copy out takes most of what the helpers save.
inline constexpr Bytes kSmallestStagedCopy = 128 * kKiB;
// A copy of this size gains even if it has to wake the helpers first. Only such copies of arrays are staged.
inline constexpr Bytes kSmallestLargeCopy = 2 * kMiB;

// One call of the program's. A batch may have several pageable copies, and others beside them.
struct CopyCall {
  std::span<const PageableCall> pageable;  // Not empty.
  CopyOrder order;
  // Makes the program's own call. It is used wherever staging is not allowed, is slower, or fails.
  std::function<CUresult()> by_driver;
  // Queues the other copies of a batch, if there are any. It must not wait for the GPU.
  std::function<CUresult()> queue_the_rest;
  // What the hook has seen that rules staging out.
  Reason obstacle = Reason::none;
};

struct Copied {
  CUresult result = CUDA_SUCCESS;
  Reason left_because = Reason::none;  // None if it was staged.
};

// Makes the call. `bytes` is the sum of its pageable copies.
Copied copy_the_faster_way(Context& context, const CopyCall& call, Bytes bytes);

// No staged copy begins after this. Waits a bounded time for those under way.
void stop_staging();

// Adds "copies" to a report.
void add_copy_counts(JsonWriter& json);

}  // namespace cupool
