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
bool wipe_pinned(Context& context, Range block) {
  // Small enough for the threads to finish together.
  constexpr Bytes kPieceBytes = 512 * kKiB;
  // A child keeps the pages that the pool had at the fork.
  if (may_have_forked() || !restore_access(block)) return false;
  const unsigned node = identity_for(context, MemoryKind::pinned).numa_node;
  const auto clear_piece = [&](std::uint64_t number) {
    const Bytes at = number * kPieceBytes;
    std::memset(as_pointer(block.base + at), 0, std::min(kPieceBytes, block.size - at));
  };
  try {
    share_out(round_up(block.size, kPieceBytes) / kPieceBytes, node, Crew::of_node(node).room_for_helpers(),
              std::cref(clear_piece));
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

bool may_reuse_managed(const Context& context, Bytes bytes) {
  return !any_hint && can_pool_managed_memory(context) && reuse_of_managed_memory_pays(bytes);
}

}  // namespace

bool wipe_pool_block(Context& context, MemoryKind kind, ClearQueue& queue, Range block) {
  if (traits_of(kind).host_visible && !host_may_write(queue.stream)) return false;
  if (kind == MemoryKind::pinned) return wipe_pinned(context, block);
  Eraser eraser(context, kind, queue);
  if (kind == MemoryKind::managed && !may_reuse_managed(context, block.size)) return false;
  if (eraser.clear(block) == Cleared::not_at_all) return false;
  queue.stream.finishes_clears_by(deadline_in(eraser.cost_of_a_miss(block.size)));
  return true;
}

void note_hint_on_unpooled_memory() { any_hint = true; }

}  // namespace cupool
