#include "shim/caches/pool_scrubber.h"

#include <utility>

#include "pool/heap/block.h"
#include "shim/base/no_cancellation.h"
#include "shim/interpose/scopes.h"

namespace cupool {

namespace {

// It starts again from the present figure.
void reset_mark(CUmemoryPool pool, CUmemPool_attribute attribute) {
  cuuint64_t zero = 0;
  driver::cuMemPoolSetAttribute(pool, attribute, &zero);
}

}  // namespace

Bytes figure_of(CUmemoryPool pool, CUmemPool_attribute attribute) {
  cuuint64_t value = 0;
  return driver::cuMemPoolGetAttribute(pool, attribute, &value) == CUDA_SUCCESS ? value : 0;
}

void PoolScrubber::save_marks(CUmemoryPool pool) {
  for (Mark& mark : marks_) mark.highest = as_bare(mark.attribute, figure_of(pool, mark.attribute));
}

bool PoolScrubber::scrub(Context& context, CUmemoryPool pool, Bytes kept, const Wiper& wiper) {
  let_go(pool, false);
  if (context_ == nullptr) stream_.emplace(*(context_ = &context));
  CUstream stream = nullptr;
  if (block_.size != 0 || context_ != &context || stream_->get(stream) != CUDA_SUCCESS) return false;

  const Bytes held = figure_of(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  const Bytes used = figure_of(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  const Bytes unused = beyond(held, used) / kUnit * kUnit;
  // Any more lies in holes between live blocks, and one block of that size would make the pool grow by it.
  if (unused == 0 || unused >= kept + kPoolPiece || !wiper.may_reuse()) return false;
  save_marks(pool);
  CUdeviceptr base = 0;
  if (driver::cuMemAllocFromPoolAsync(&base, unused, pool, stream) != CUDA_SUCCESS) return false;
  block_ = {base, unused};
  wiper_ = &wiper;
  is_wiped_ = false;
  // The pool grows if its free memory lies in several pieces.
  const bool has_grown = figure_of(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) != held;
  wipe();
  if (is_busy()) return false;
  free_block(pool, !has_grown);
  return is_wiped_ && !has_grown;
}

void PoolScrubber::wipe() { is_wiped_ = is_wiped_ || wiper_->wipe(*context_, *stream_, block_); }

bool PoolScrubber::is_busy(std::chrono::nanoseconds patience) {
  return stream_->query(patience) == CUDA_ERROR_NOT_READY;
}

void PoolScrubber::free_block(CUmemoryPool pool, bool keeps_memory) {
  CUstream stream = nullptr;
  stream_->get(stream);
  // Even memory that is to go back is cleared, since the program may get it before a trim can.
  wipe();
  driver::cuMemFreeAsync(std::exchange(block_, {}).base, stream);
  reset_mark(pool, CU_MEMPOOL_ATTR_USED_MEM_HIGH);
  // Only a synchronization lets a trim have the memory. A free that takes longer than this is behind a fence.
  constexpr std::chrono::microseconds kLongestFree(50);
  if (!is_busy(kLongestFree)) driver::cuStreamSynchronize(stream);
  if (keeps_memory && is_wiped_) return;
  // What the pool has grown by must not stay in its mark.
  driver::cuMemPoolTrimTo(pool, 0);
  reset_mark(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH);
}

void PoolScrubber::let_go(CUmemoryPool pool, bool regardless) {
  if (block_.size == 0) return;
  const NoCancellation uncancelled;
  const CurrentContext current(context_->handle());
  // Many other processes' time slices fit into this. A clear that takes longer is behind one of the program's
  // kernels.
  constexpr std::chrono::milliseconds kLongestClear(200);
  if (regardless) stream_->query(kLongestClear);
  if (!regardless && is_busy()) return;
  // The program has gone on beside the block, and may have made the pool grow.
  save_marks(pool);
  free_block(pool, false);
}

void PoolScrubber::close(CUmemoryPool pool) {
  let_go(pool, true);
  if (stream_) stream_->destroy();
  context_ = nullptr;
}

Bytes PoolScrubber::as_bare(CUmemPool_attribute attribute, Bytes value) const {
  if (attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) value -= std::min(value, block_.size);
  const bool is_reserved =
      attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT || attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
  if (is_reserved && block_.size != 0) value = round_up(value, kPoolPiece);
  for (const Mark& mark : marks_) value = mark.attribute == attribute ? std::max(value, mark.highest) : value;
  return value;
}

void PoolScrubber::forget_mark(CUmemPool_attribute attribute) {
  for (Mark& mark : marks_) mark.highest = mark.attribute == attribute ? 0 : mark.highest;
}

}  // namespace cupool
