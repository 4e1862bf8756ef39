// Makes a segment's IPC handle name one block of it.
//
// The driver packs small allocations itself, so its handle has a size and an offset. Their places are
// undocumented, so blocks share segments only after the handles of real allocations have confirmed them.
#pragma once

#include <cstdint>

#include "pool/cache/request.h"
#include "shim/interpose/cuda_api.h"
#include "shim/sync/context.h"

namespace cupool {

enum class IpcLayout : std::uint8_t {
  unchecked,
  known,
  unknown,
  unused  // The driver exports nothing.
};

// Checks, unless that has been done. The result is `unchecked` only after a failure that may pass, such as a
// full device. `context` must be current.
[[gnu::noinline]] IpcLayout check_ipc_layout(Context& context);
IpcLayout ipc_layout();

// Leaves the handle as it is unless the layout is known.
void narrow_ipc_handle(CUipcMemHandle& handle, const BlockInfo& block);

}  // namespace cupool
