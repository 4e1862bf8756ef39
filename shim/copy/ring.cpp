#include "shim/copy/ring.h"

#include "shim/copy/host_work.h"
#include "shim/memory/pools.h"

namespace cupool {
namespace {

// Pinning a ring and starting the helpers takes about as long as staging this much saves.
constexpr Bytes kBytesThatPayForStart = 64 * kMiB;

constinit std::atomic<Bytes> bytes_without_ring = 0;

}  // namespace

Ring::Ring(Context& context, const PoolIdentity& identity, Bytes bytes_to_copy) {
  pool_ = find_pool(context, identity);
  const bool paid_for = bytes_without_ring + bytes_to_copy >= kBytesThatPayForStart;
  if (pool_ == nullptr && paid_for) pool_ = &add_pool(context, identity);
  if (pool_ != nullptr) {
    pool_->pending().poll_in_a_copy();
    // The program's own allocation waits for the ring before it reports that the limit is reached.
    transit_ = std::make_unique<PoolCache::Transit>(pool_->cache());
    address_ = pool_->allocator().allocate_if_there_is_room({HostWork::kRingBytes}, false);
  }
  // A copy that finds a ring leaves the count alone, so that those beside it can pay for a second.
  if (address_ != 0) return;
  // A ring that is waiting for its transfers comes back sooner than a new one could be pinned.
  if (pool_ != nullptr && pool_->pool().pending().bytes != 0) return;
  is_too_early_ = !paid_for;
  bytes_without_ring = paid_for ? 0 : bytes_without_ring + bytes_to_copy;
  if (paid_for) address_ = pool_->allocator().allocate_if_there_is_room({HostWork::kRingBytes}, true);
}

Ring::~Ring() {
  if (address_ == 0) return;
  pool_->allocator().free(pool_->pool().begin_free(address_));
  transit_->arrived();
}

void Ring::free_after(CUstream handle) {
  const Claim claim = pool_->pool().begin_free(address_);
  const std::optional<Stream> stream = stream_in(pool_->context(), handle);
  const bool follows_stream = stream && pool_->pending().free_on_stream_in_a_copy(claim, *stream);
  abandon();
  // It then waits for all of the context's work so far.
  if (!follows_stream) pool_->pool().defer_free(claim, kContextLane);
}

}  // namespace cupool
