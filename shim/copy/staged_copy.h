// Large pageable copies go through pinned memory on several threads, where that is faster. docs/copies.md has
// the rules.
#pragma once

#include <functional>

#include "pool/formats/json_writer.h"
#include "shim/copy/eligibility.h"
#include "shim/copy/stream_wait.h"

namespace cupool {

// Below this, waking the helpers takes most of what they save.
inline constexpr Bytes kSmallestStagedCopy = 2 * kMiB;

// One call of the program's. A batch may have several pageable copies, and others beside them.
struct CopyCall {
  std::span<const PageableCall> pageable;  // Not empty.
  CopyOrder order;
  // Makes the program's own call. It is used wherever staging is not allowed, is slower, or fails.
  std::function<CUresult()> by_driver;
  // Queues the other copies of a batch, if there are any. It must not wait for the GPU.
  std::function<CUresult()> queue_the_rest;
};

// Counts the call for the report, and makes it.
CUresult copy_the_faster_way(Context& context, const CopyCall& call);

// No staged copy begins after this. Waits a bounded time for those under way.
void stop_staging();

// Adds "copies" to a report.
void add_copy_counts(JsonWriter& json);

}  // namespace cupool
