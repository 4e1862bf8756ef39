#include "shim/memory/forks.h"

#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <mutex>

#include "pool/base/held_locks.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/memory/pools.h"
#include "shim/sources/pinned_source.h"

namespace cupool {
namespace {

// Held from noticing a fork until the segments are sealed.
constinit Mutex noticing;
// A private page. Every fork write-protects it, so the next write to it is a page fault.
constinit std::atomic<volatile char*> witness = nullptr;
constinit std::atomic<bool> any_fork = false;

// A sanitizer's own page faults would count too.
__attribute__((noinline, no_sanitize("address", "thread", "undefined"))) bool write_faults(
    volatile char* page) {
  rusage before{};
  rusage after{};
  syscall(SYS_getrusage, RUSAGE_THREAD, &before);
  *page = 1;
  syscall(SYS_getrusage, RUSAGE_THREAD, &after);
  return after.ru_minflt != before.ru_minflt;
}

bool forked_since_last_look() {
  const bool forked = witness != nullptr && write_faults(witness);
  if (forked) any_fork = true;
  return forked;
}

// A signal handler may fork in the middle of an allocation. The witness then has the pool sealed later.
template <typename Visit>
bool for_each_pinned_pool(Visit visit) {
  bool all = true;
  for_each_pool([&](CudaPool& pool) {
    if (!pool.traits().on_host || pool.identity().staging) return;
    const bool responsive = pool.pool().responsive();
    if (responsive) visit(pool);
    all = all && responsive;
  });
  return all;
}

void seal(CudaPool& pool) { pool.pool().seal_segments(); }

// The child has no use for these, and would keep them from going back to the system.
void hide_unused_pages(CudaPool& pool) {
  // No segment can go back, and leave its address to a new one, while this is held.
  const std::unique_lock no_releases(pool.eraser().queue().mutex, std::try_to_lock);
  if (!no_releases) return;
  try {
    const PoolState state = pool.pool().snapshot();
    for (BlockId id = 0; id < state.arena.blocks().capacity(); ++id) {
      const Block& block = state.arena.blocks()[id];
      const bool unused = vacant(block.state) || block.state == BlockState::retired;
      if (unused && block.whole_pages() && state.arena.segment(block.segment).sealed)
        static_cast<PinnedSource&>(pool.source()).leave_out_of_forks({block.address, block.size});
    }
  } catch (const std::bad_alloc&) {
    return;  // The child then has pages that the parent never uses again.
  }
}

constinit thread_local bool sealed_all = false;

void before_fork() {
  sealed_all = started_and_active() && for_each_pinned_pool([](CudaPool& pool) {
                 seal(pool);
                 hide_unused_pages(pool);
               });
}

// Other threads may have added segments since before_fork().
void after_fork() {
  const std::unique_lock lock(noticing, std::try_to_lock);
  if (!sealed_all || !lock) return;
  forked_since_last_look();
  for_each_pinned_pool(seal);
}

}  // namespace

void watch_for_forks() {
  const std::scoped_lock lock(noticing);
  static constinit bool watching = false;
  if (std::exchange(watching, true)) return;
  pthread_atfork(&before_fork, &after_fork, nullptr);
  void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return;
  // Automatic NUMA balancing makes a page fault now and then, unless the page has a policy of its own.
  syscall(SYS_mbind, page, 1, MPOL_PREFERRED, nullptr, 0, 0);
  write_faults(static_cast<char*>(page));
  witness = static_cast<char*>(page);
}

void notice_silent_forks() {
  const std::scoped_lock lock(noticing);
  if (forked_since_last_look()) for_each_pinned_pool(seal);
}

bool may_have_forked() {
  notice_silent_forks();
  return any_fork || witness == nullptr;
}

}  // namespace cupool
