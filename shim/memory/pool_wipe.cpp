#include "shim/memory/pool_wipe.h"

#include <cstring>

#include "pool/base/wait.h"
#include "shim/base/crew.h"
#include "shim/base/pages.h"
#include "shim/memory/eraser.h"
#include "shim/memory/forks.h"
#include "shim/memory/managed_reuse.h"
#include "shim/memory/page_state.h"
#include "shim/memory/pools.h"

namespace cupool {
namespace {

constinit std::atomic<bool> any_hint = false;

// The pool may have ordered the block after a free that another stream has yet to reach.
bool host_may_write(PrivateStream& own) {
  // An idle stream passes an allocation within this time.
  constexpr std::chrono::microseconds kLongestAllocation(50);
  CUstream stream = nullptr;
  return own.get(stream) == CUDA_SUCCESS && wait_until(deadline_in(kLongestAllocation), [&] {
           return driver::cuStreamQuery(stream) == CUDA_SUCCESS;
         });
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

bool may_reuse(const Context& context, MemoryKind kind, Bytes bytes) {
  // A child keeps the pages that the pool had at the fork.
  if (kind == MemoryKind::pinned) return !may_have_forked();
  return kind == MemoryKind::device ||
         (!any_hint && can_pool_managed_memory(context) && reuse_of_managed_memory_pays(bytes));
}

bool wipe(Context& context, MemoryKind kind, ClearQueue& queue, Range block) {
  if (traits_of(kind).host_visible && !host_may_write(queue.stream)) return false;
  if (kind == MemoryKind::pinned) {
    if (!restore_access_and_advice(block)) return false;
    clear_on_all_cores(block, identity_for(context, kind).numa_node);
    return true;
  }
  Eraser eraser(context, kind, queue);
  if (eraser.clear(block) == Cleared::not_at_all) return false;
  queue.stream.finishes_clears_by(deadline_in(eraser.cost_of_a_miss(block.size)));
  return true;
}

}  // namespace

constinit const PoolScrubber::Wiper kPoolWiper{&may_reuse, &wipe};

void note_hint_on_unpooled_memory() { any_hint = true; }

}  // namespace cupool
