// Graph captures and work that began through a call that cupool does not hook. Only asking each stream finds
// them.
#pragma once

#include "shim/interpose/cuda_api.h"

namespace cupool {

// For a non-blocking stream of the current context. The legacy stream answers for all the others.
void watch_stream(CUstream stream) noexcept;
// Call before the stream is destroyed.
void forget_stream(CUstream stream);
void forget_streams_of(CUcontext context);
// False also for a stream that was made unseen. It makes no driver call, so the stream may be gone.
bool is_non_blocking(CUstream stream);

// Asks every stream that is known. No capture may be under way, since the question would invalidate it.
bool any_stream_is_busy(CUcontext context);

// Once one has been found this stays true, since the next may begin between a question and a barrier.
bool unseen_capture_in(CUcontext context);

}  // namespace cupool
