// One staged copy: the caller queues the chunks' transfers on the program's stream, in step with the host's
// work.
#pragma once

#include "shim/base/crew.h"
#include "shim/copy/copy_use.h"
#include "shim/copy/host_work.h"
#include "shim/copy/stream_wait.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

struct Staging {
  const CopyUse& use;
  Crew& crew;
  Pieces& pieces;
  Address ring = 0;
  bool fresh_pages = false;
  // No page of the program's is touched before the kernel has said that it can be.
  bool maps_first = false;
};

// The copies all go one way. On return, no helper uses the ring or the program's memory any more. After
// false, any part may have been copied, and transfers may still be queued.
bool transfer(std::span<const Copy> copies, CopyOrder order, const Staging& staging);

}  // namespace cupool
