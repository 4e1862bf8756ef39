#include "shim/memory/direct_blocks.h"

#include <pthread.h>

#include <map>
#include <mutex>

#include "shim/base/process.h"
#include "shim/memory/free_modes.h"
#include "shim/sources/managed_source.h"
#include "shim/sync/own_work.h"

namespace cupool {
namespace {

constinit std::atomic<bool> driver_bytes_kept = false;
constinit std::mutex mutex;
// By page. One that died with its context keeps its count, which costs only needless clears.
constinit std::map<Address, unsigned>* blocks_in_page = nullptr;
constinit pthread_t first_thread{};
constinit bool several_threads = false;

// Call under the mutex.
void note_thread() {
  if (first_thread == pthread_t{}) first_thread = pthread_self();
  several_threads = several_threads || first_thread != pthread_self();
}

bool is_small_and_filled(Range block) {
  return block.size <= kLargestSmall && settings().pool == PoolMode::on && settings().fill == Fill::zero;
}

bool has_own_bytes_in_driver(CudaPool& pool) {
  return pool.traits().exportable && (driver_bytes_kept || pool.context().barrier().keeps_a_byte());
}

// Otherwise the driver has seen every small block of the kind, and places them as it does bare.
bool placement_differs(CudaPool& pool) {
  if (pool.traits().migrates && settings().managed && can_pool_managed_memory(pool.context())) return true;
  return (pool.pool().config().carve && pool.source().has_had_a_segment()) || has_own_bytes_in_driver(pool);
}

// The driver gives a page back with its last block, unless another thread gets a block there first.
bool may_leave_page_in_use(Range block) {
  const std::scoped_lock lock(mutex);
  note_thread();
  if (blocks_in_page == nullptr) return true;
  const auto page = blocks_in_page->find(block.base / kPage);
  if (page == blocks_in_page->end() || --page->second != 0) return true;
  blocks_in_page->erase(page);
  return several_threads;
}

}  // namespace

void note_driver_bytes_kept() { driver_bytes_kept = true; }

void note_direct_block(CudaPool& pool, Range block) {
  if (!is_small_and_filled(block)) return;
  if (pool.traits().on_host) {
    // Not at the free, where a forked child may still be reading it.
    if (placement_differs(pool)) pool.source().fill(block.base, block.size, 0, nullptr);
    return;
  }
  try {
    const std::scoped_lock lock(mutex);
    note_thread();
    if (blocks_in_page == nullptr) blocks_in_page = new std::map<Address, unsigned>;
    ++(*blocks_in_page)[block.base / kPage];
  } catch (const std::bad_alloc&) {
    note_driver_bytes_kept();
  }
}

CUresult prepare_direct_free(CudaPool& pool, Range block, CUstream stream) {
  if (!is_small_and_filled(block) || pool.traits().on_host) return CUDA_SUCCESS;
  if (!(may_leave_page_in_use(block) || has_own_bytes_in_driver(pool)) || !placement_differs(pool))
    return CUDA_SUCCESS;
  if (stream != nullptr) {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    // The driver refuses the free in the other cases.
    if (!pool.traits().migrates && driver::cuStreamIsCapturing(stream, &capture) == CUDA_SUCCESS &&
        capture == CU_STREAM_CAPTURE_STATUS_NONE)
      driver::cuMemsetD8Async(block.base, 0, block.size, stream);
    return CUDA_SUCCESS;
  }
  if (const CUresult verdict = driver_verdict(); verdict != CUDA_SUCCESS) return verdict;
  if (wait_for_users(pool).result != CUDA_SUCCESS) return CUDA_SUCCESS;
  // The driver's free waits for the clear.
  if (const OwnWork work(pool.context()); work) {
    const std::scoped_lock lock(pool.source().clearing_mutex());
    pool.source().clear(block);
  }
  return CUDA_SUCCESS;
}

}  // namespace cupool
