// One staged copy: the caller queues the chunks' transfers on the program's stream, in step with the host's
// work.
#pragma once

#include "shim/copy/copy_use.h"
#include "shim/copy/crew.h"
#include "shim/copy/stream_wait.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

struct Staging {
  const CopyUse& use;
  Crew& crew;
  HostWork& work;
  Address ring = 0;
  bool fresh_pages = false;
  // No page of the program's is touched before the kernel has said that it can be.
  bool maps_first = false;
};

// On return, no helper uses the ring or the program's memory any more. After false, any part may have been
// copied, and transfers may still be queued.
bool transfer(const Copy& copy, CopyOrder order, const Staging& staging);

}  // namespace cupool
