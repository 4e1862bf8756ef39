#include "shim/life/forks.h"

#include <pthread.h>
#include <sys/mman.h>

#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/base/signals_held.h"
#include "shim/memory/pools.h"

namespace cupool {
namespace {

// Held through a fork, so that another thread's fork does not go by an older view of the pools.
constinit std::mutex forking;
// Held only while pages are being marked, since an allocation that waits for it may hold up the fork.
constinit std::mutex marking;

std::vector<Range> unused_pages(const Pool& pool) {
  std::vector<Range> unused;
  // A signal handler may fork in the middle of an allocation.
  if (!pool.responsive()) return unused;
  try {
    const PoolState state = pool.snapshot();
    for (BlockId id = 0; id < state.arena.blocks().capacity(); ++id) {
      const Block& block = state.arena.blocks()[id];
      if (block.state != BlockState::spare && !in_use(block.state) && block.whole_pages())
        unused.push_back({block.address, block.size});
    }
  } catch (const std::bad_alloc&) {
    unused.clear();  // The fork is then only slower.
  }
  return unused;
}

void before_fork() {
  if (!started_and_active()) return;
  forking.lock();
  const LockedWithoutSignals lock(marking);
  fork_under_way = true;
  for_each_pool([](CudaPool& pool) {
    if (pool.traits().on_host) pool.source().leave_out_of_forks(unused_pages(pool.pool()));
  });
}

// A later child may be made without these handlers, as by clone().
void after_fork() {
  if (!started_and_active()) return;
  for_each_pool([](CudaPool& pool) { pool.source().leave_out_of_forks({}); });
  fork_under_way = false;
  forking.unlock();
}

}  // namespace

void keep_in_fork(Range block) {
  const LockedWithoutSignals lock(marking);
  advise_pages(block, MADV_KEEPONFORK);
}

void spare_the_cache_from_forks() {
  if (settings().pinned_backing == PinnedBacking::huge) pthread_atfork(&before_fork, &after_fork, nullptr);
}

}  // namespace cupool
