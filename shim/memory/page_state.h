// What a program can do to the host pages of a block, and what the driver's own free would undo by unmapping
// them.
#pragma once

#include <functional>

#include "pool/base/address.h"

namespace cupool {

// Makes the pages readable and writable again. False if they are no longer mapped.
bool restore_access(Range range);

void undo_locks_and_advice(Range pages);

// Does both. False also if the program has taken pages out of the mapping, so that the host and the device
// would no longer see the same bytes.
bool restore_pinned_pages(Range range);

// Calls `visit(part, on_host)` for each run of pages that the host has mapped, or has not. It gives false as
// soon as `visit` does, or if the kernel will not say.
bool for_each_run_of_pages(Range range, const std::function<bool(Range, bool)>& visit);

}  // namespace cupool
