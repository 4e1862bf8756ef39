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
  Bytes bytes = 0;  // Of all the copies.
  bool fresh_pages = false;
  // No page of the program's is touched before the kernel has said that it can be.
  bool maps_first = false;
};

enum class Transferred : std::uint8_t {
  all,
  on_its_way,  // Only for a buffered upload. All of it is queued, and the ring is still being read.
  not_all      // Any part may have been copied, and transfers may still be queued.
};

// The copies all go one way. On return, no helper uses the ring or the program's memory any more.
Transferred transfer(std::span<const Copy> copies, CopyOrder order, const Staging& staging);

}  // namespace cupool
