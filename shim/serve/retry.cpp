#include "shim/serve/retry.h"

#include "shim/base/process.h"
#include "shim/caches/brokers.h"
#include "shim/memory/pools.h"
#include "shim/sync/contexts.h"

namespace cupool {
namespace {

// Other threads may fill the caches again between a round and the call. The call may also be failing for
// another reason, so it does not cost them their cache often.
constexpr int kMostRounds = 3;

bool names_a_shortage(CUresult failure) {
  return failure == CUDA_ERROR_OUT_OF_MEMORY || failure == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
}

// A failure inside a capture has invalidated it, so a second call would get another answer.
bool concerns_a_capture(CUresult failure) {
  return failure >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
         failure <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
}

// The driver reports a lack of memory under other codes too. Those are common for other reasons, so they
// cost the cache only while it holds most of what a nearly full device has left.
bool cache_crowds_current_device() {
  constexpr Bytes kPartLeftWhenNearlyFull = 8;
  Bytes cached = 0;
  CUdevice ordinal = 0;
  if (driver::cuCtxGetDevice(&ordinal) != CUDA_SUCCESS) return false;
  for_each_pool([&](CudaPool& pool) {
    if (!pool.traits().on_host && pool.identity().device == ordinal)
      cached += pool.pool().sums().totals.releasable() + pool.pool().pending().bytes;
  });
  for_each_card([&](const CardCaches& card) {
    if (card.device.ordinal == ordinal) cached += card.default_pool.kept();
  });
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  return cached != 0 && driver::cuMemGetInfo_v2(&free_bytes, &total_bytes) == CUDA_SUCCESS &&
         free_bytes < std::min<Bytes>(cached, total_bytes / kPartLeftWhenNearlyFull);
}

class RefusedCall final : public Refusal {
 public:
  explicit RefusedCall(bool asks_neighbours) : asks_neighbours_(asks_neighbours) {}
  [[nodiscard]] bool neighbours_could_help() const override { return asks_neighbours_; }

 private:
  bool asks_neighbours_;
};

}  // namespace

Broker* Retries::find_broker() const {
  if (place_.on_host) return &host_caches().broker;
  CUdevice ordinal = place_.device.value_or(0);
  if (!place_.device && driver::cuCtxGetDevice(&ordinal) != CUDA_SUCCESS) return nullptr;
  const Device* device = device_at(ordinal);
  return device != nullptr ? &caches_of(*device).broker : nullptr;
}

bool Retries::relieve(CUresult failure) {
  if (settings().pool != PoolMode::on || concerns_a_capture(failure)) return false;
  // The caches' locks may be among those of an interrupted call.
  if (HeldLocks::any_on_this_thread()) return false;
  if (!names_a_shortage(failure) && !cache_crowds_current_device()) return false;
  Broker* broker = find_broker();
  if (broker != nullptr && !shortage_) shortage_.emplace(*broker, returns_before_, kMostRounds);
  if (RefusedCall call(names_a_shortage(failure)); shortage_ && shortage_->relieve(call)) return true;

  // The call may have named another device in its arguments, as cuMemCreate can.
  if (std::exchange(has_tried_other_cards_, true)) return false;
  bool helped = false;
  for_each_card([&](CardCaches& card) {
    if (&card.broker == broker) return;
    // A card's memory is seldom what a call on the host lacks, so that call does not wait for it.
    RefusedCall call(false);
    helped |= place_.on_host ? card.broker.empty(Urgency::quietly, true) != 0
                             : Shortage(card.broker, returns_before_, kMostRounds).relieve(call);
  });
  return helped;
}

}  // namespace cupool
