#include "shim/memory/pool_wipe.h"

#include <cstring>

#include "shim/base/crew.h"
#include "shim/base/pages.h"
#include "shim/memory/forks.h"
#include "shim/memory/page_state.h"
#include "shim/memory/pools.h"

namespace cupool {
namespace {

// The pool may have ordered the block after a free that another stream has yet to reach.
bool host_may_write(PrivateStream& own) {
  // An idle stream passes an allocation within this time.
  constexpr std::chrono::microseconds kLongestAllocation(50);
  return own.query(kLongestAllocation) == CUDA_SUCCESS;
}

// No device can reach a pinned pool unless the program says so, which leaves the clear to the host.
void clear_on_all_cores(Range block, unsigned node) {
  // Small enough for the threads to finish together.
  constexpr Bytes kPieceBytes = 512 * kKiB;
  const auto clear_piece = [&](std::uint64_t number) {
    const Bytes at = number * kPieceBytes;
    std::memset(as_pointer(block.base + at), 0, std::min(kPieceBytes, block.size - at));
  };
  try {
    share_out(round_up(block.size, kPieceBytes) / kPieceBytes, node, Crew::of_node(node).room_for_helpers(),
              std::cref(clear_piece));
  } catch (const std::bad_alloc&) {
    std::memset(as_pointer(block.base), 0, block.size);
  }
}

bool wipe_pinned(Context& context, PrivateStream& stream, Range block) {
  if (!host_may_write(stream) || !restore_access(block)) return false;
  // A live block may share the pages at either end.
  const Address first_page = round_up(block.base, host_page_size());
  undo_locks_and_advice({first_page, beyond(host_page_of(block.base + block.size), first_page)});
  clear_on_all_cores(block, identity_for(context, MemoryKind::pinned).numa_node);
  return true;
}

bool wipe_on_device(Context& context, PrivateStream& stream, Range block) {
  if (stream.queue_zeros(block) != CUDA_SUCCESS) return false;
  // Mapping the memory anew would take the driver longer than this.
  stream.finishes_clears_by(deadline_in(context.device().time_to_replace(block.size)));
  return true;
}

}  // namespace

const PoolScrubber::Wiper& wiper_for(MemoryKind kind) {
  // A child keeps the pinned pages that the pool had at the fork.
  static constexpr PoolScrubber::Wiper kPinned{[] { return !may_have_forked(); }, &wipe_pinned};
  static constexpr PoolScrubber::Wiper kDevice{[] { return true; }, &wipe_on_device};
  return kind == MemoryKind::pinned ? kPinned : kDevice;
}

}  // namespace cupool
