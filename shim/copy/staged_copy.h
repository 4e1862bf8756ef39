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

// `by_driver` makes the program's own call. It is used wherever staging is not allowed, is slower, or fails.
CUresult copy_the_faster_way(Context& context, const PageableCall& call, CopyOrder order,
                             const std::function<CUresult()>& by_driver);

// No staged copy begins after this. Waits a bounded time for those under way.
void stop_staging();

// Adds "copies" to a report.
void add_copy_counts(JsonWriter& json);

}  // namespace cupool
