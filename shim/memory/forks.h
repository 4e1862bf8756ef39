// A forked child shares the pinned memory that its parent has, as it does bare. So a fork seals every pinned
// segment: the parent neither clears nor reuses any part of it, and the child keeps what it had.
#pragma once

namespace cupool {

// Call before the first pinned segment is acquired.
[[gnu::noinline]] void watch_for_forks();
// Seals the segments if there has been a fork that ran no fork handler, as with _Fork() or clone(). Call
// before pinned memory is cleared.
void notice_silent_forks();
// Whether there has been a fork of either kind since the watch began.
bool may_have_forked();

}  // namespace cupool
