#include "shim/copy/staging_block.h"

#include "shim/memory/pools.h"

namespace cupool {
namespace {

// Pinning a ring and starting the helpers takes about as long as staging this much saves.
constexpr Bytes kBytesThatPayForStart = 64 * kMiB;
// The driver's own buffer is no larger. With this much unsent, the stream is behind and a faster call is no
// gain.
constexpr Bytes kMostUnsent = 4 * kMiB;

constinit std::atomic<Bytes> bytes_without_block = 0;

}  // namespace

StagingBlock::StagingBlock(Context& context, const PoolIdentity& identity, Bytes size, Bytes bytes_to_copy)
    : pool_(find_pool(context, identity)) {
  // After the start, a block is paid for by copies of twice its size.
  const Bytes price = pool_ == nullptr ? kBytesThatPayForStart : 2 * round_up(size, kPage);
  const bool paid_for = bytes_without_block + bytes_to_copy >= price;
  if (pool_ == nullptr && paid_for) pool_ = &add_pool(context, identity);
  if (pool_ != nullptr) {
    pool_->pending().poll();
    if (size < kMostUnsent && pool_->pool().pending().bytes >= kMostUnsent) return;
    // The program's own allocation waits for the block before it reports that the limit is reached.
    transit_ = std::make_unique<PoolCache::Transit>(pool_->cache());
    address_ = pool_->allocator().allocate_if_there_is_room({size}, false);
  }
  // A copy that finds a block leaves the count alone, so that those beside it can pay for a second.
  if (address_ != 0) return;
  bytes_without_block = paid_for ? 0 : bytes_without_block + bytes_to_copy;
  if (paid_for) address_ = pool_->allocator().allocate_if_there_is_room({size}, true);
}

StagingBlock::~StagingBlock() {
  if (address_ == 0) return;
  pool_->allocator().free(pool_->pool().begin_free(address_));
  transit_->arrived();
}

void StagingBlock::free_after(CUstream handle) {
  const Claim claim = pool_->pool().begin_free(address_);
  const std::optional<Stream> stream = stream_in(pool_->context(), handle);
  if (!stream || !pool_->pending().free_on_stream(claim, *stream))
    pool_->pool().defer_free(claim, kContextLane);
  abandon();
}

}  // namespace cupool
