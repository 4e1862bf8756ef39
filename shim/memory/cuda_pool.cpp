#include "shim/memory/cuda_pool.h"

#include "config/text.h"
#include "pool/from_settings.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/interpose/scopes.h"
#include "shim/memory/address_map.h"
#include "shim/memory/captures.h"
#include "shim/memory/context.h"
#include "shim/memory/submission_gate.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

constinit std::atomic<CudaPool*> newest_pool = nullptr;
constinit std::array<std::atomic<std::uint64_t>, 2> pools_of_kind{};
constinit std::atomic<std::uint64_t> releases_begun = 0;
constinit std::atomic<bool> direct_blocks = false;
constinit std::atomic<bool> pinned_preallocation_taken = false;
constinit WarnOnce warn_of_device_preallocation;
constinit WarnOnce warn_of_pinned_preallocation;

void report_violations(const std::vector<std::string>& violations) {
  static constinit std::atomic<bool> reported = false;
  if (reported.exchange(true)) return;
  log_violations(violations);
  end_if_strict(kExitInconsistent);
}

PoolConfig config_of_new_pool(MemoryKind kind) {
  constexpr unsigned kSerialBitsPerPool = 48;
  PoolConfig config = config_for(settings(), kind);
  config.first_serial = pools_of_kind.at(static_cast<std::size_t>(kind))++ << kSerialBitsPerPool;
  if (settings().check == CheckMode::always) config.on_violation = &report_violations;
  return config;
}

}  // namespace

CudaPool::CudaPool(Context& context, PoolIdentity identity, Budget& budget)
    : context_(context),
      identity_(identity),
      preallocation_due_(!preallocation_for(settings(), identity.kind).empty()),
      pool_(config_of_new_pool(identity.kind), *this, budget),
      pending_(pool_, context.barrier()) {
  pool_.advance_time(uptime());
}

CudaPool* CudaPool::first() { return newest_pool.load(std::memory_order_acquire); }

void CudaPool::publish() {
  next_ = newest_pool.load();
  while (!newest_pool.compare_exchange_weak(next_, this)) {
  }
}

bool CudaPool::any_direct_blocks() { return direct_blocks.load(); }

void CudaPool::note_direct_block() {
  if (!direct_blocks.load()) direct_blocks = true;
}

Allocation CudaPool::allocate(const Request& request) {
  if (preallocation_due_.load(std::memory_order_relaxed)) preallocate();
  return pool_.allocate(request);
}

void CudaPool::preallocate() {
  if (!preallocation_due_.exchange(false)) return;
  const bool device = identity_.kind == MemoryKind::device;
  if (device ? !context_.take_device_preallocation() : pinned_preallocation_taken.exchange(true)) return;
  const Bytes skipped = pool_.preallocate(preallocation_for(settings(), identity_.kind));
  if (skipped == 0) return;
  (device ? warn_of_device_preallocation : warn_of_pinned_preallocation)(
      std::string(device ? "CUPOOL_PREALLOCATE: " : "CUPOOL_PINNED_PREALLOCATE: ") + human_bytes(skipped) +
      (device && !settings().carve
           ? " was skipped: with CUPOOL_CARVE=off, it takes only listed blocks over 1M that fit"
           : " did not fit and was skipped"));
}

Acquired CudaPool::acquire(Bytes size, SegmentKind kind) {
  Address base = 0;
  // The caller has had the driver's verdict; a capture that began since is not this call's to break.
  const RelaxedCapture relaxed;
  const CUresult result = allocate_from_driver(&base, size);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return {Outcome::out_of_memory};
  if (result != CUDA_SUCCESS) return {Outcome::backend_error, result};
  if (kind == SegmentKind::direct || base % kPage != 0) {
    note_direct_block();
  } else if (!address_map.add({base, size}, this)) {
    free_to_driver({base, size});
    return {Outcome::out_of_memory};
  }
  return {Outcome::ok, 0, base};
}

void CudaPool::release(Range range) {
  address_map.remove(range, this);
  const RelaxedCapture relaxed;
  const CurrentContext current(context_.handle());
  ++releases_begun;
  // This fails only in a context that is beyond use, whose memory goes with it.
  if (free_to_driver(range) != CUDA_SUCCESS) log(LogLevel::info, "the driver refused to take a segment back");
  ++detail::releases_done;
}

void CudaPool::forget(Range range) { address_map.remove(range, this); }

void CudaPool::forget_all() {
  pending_.forget();
  pool_.forget();
  if (identity_.kind == MemoryKind::pinned && !preallocation_due_) pinned_preallocation_taken = false;
  preallocation_due_ = !preallocation_for(settings(), identity_.kind).empty();
}

bool CudaPool::release_once_idle(Nanoseconds patience, const std::function<void()>& releases) {
  const Nanoseconds deadline = monotonic_now() + patience;
  const ClosedGate gate(deadline);
  if (!gate || !context_.barrier().becomes_idle(deadline)) return false;
  bool peers_idle = true;
  context_.for_each_peer([&](Barrier& peer) { peers_idle = peers_idle && peer.becomes_idle(deadline); });
  if (peers_idle) releases();
  return peers_idle;
}

// Waits with the gate open, where a real free would block the threads that the GPU may be waiting for.
void CudaPool::release_after_waiting(const std::function<void()>& releases) {
  constexpr int kMostRounds = 12;
  Nanoseconds patience = in_nanoseconds(10ms);
  for (int round = 0; round < kMostRounds && Barrier::has_context_events() && !capture_under_way(); ++round) {
    if (release_once_idle(patience, releases)) return;
    const Waited waited = context_.barrier().wait();
    if (waited.result != CUDA_SUCCESS) break;
    context_.wait_for_peers();
    patience *= 2;
  }
  releases();
}

bool CudaPool::when_safe(Urgency urgency, const std::function<void()>& releases) {
  const Context::Use use(context_, urgency == Urgency::now);
  if (!use) return false;
  if (urgency == Urgency::now) {
    release_after_waiting(releases);
    return true;
  }
  const bool patient = urgency == Urgency::if_soon_idle;
  if ((!patient && monotonic_now() < next_idle_attempt_) || !context_.barrier().worth_waiting_for_idle())
    return false;
  if (release_once_idle(in_nanoseconds(patient ? 10'000us : 200us), releases)) return true;
  next_idle_attempt_ = monotonic_now() + in_nanoseconds(20ms);
  return false;
}

void CudaPool::settle(Effort effort) {
  const Context::Use use(context_, effort == Effort::wait);
  if (!use) return;
  if (effort == Effort::poll) pending_.poll();
  if (effort == Effort::reorder) reorder();
  if (effort == Effort::wait && pool_.any_pending()) pending_.drain();
}

bool CudaPool::await_oldest_frees() {
  const Context::Use use(context_, false);
  return use && pending_.await_oldest_batch();
}

void CudaPool::reorder() {
  // Blocks pending on a stream are left to it: the driver would not have stalled anyone for them either.
  if (!pool_.any_pending_on_context_lane()) return;
  const Tick covered = pool_.now();
  if (identity_.kind == MemoryKind::device && context_.free_mode() != FreeMode::wait &&
      context_.barrier().fence()) {
    pool_.pass({kContextLane, covered});
  } else if (settings().free != FreeMode::wait) {
    pending_.drain();
  }
}

void CudaPool::trim_if_idle() { pool_.trim(Urgency::if_idle); }

CUresult CudaPool::free(const Claim& claim) {
  const bool ordinary = (claim.flags & kExported) == 0 && !capture_under_way();
  const FreeMode mode = ordinary ? context_.free_mode() : FreeMode::wait;
  if (mode == FreeMode::defer) {
    free_later(claim, false);
    return CUDA_SUCCESS;
  }
  if (const CUresult verdict = driver_verdict(); verdict != CUDA_SUCCESS) {
    pool_.cancel_free(claim);
    return verdict;
  }
  // The driver does not wait when it frees stream-ordered memory.
  const bool stream_ordered =
      ordinary && (claim.flags & kStreamOrdered) != 0 && Barrier::has_context_events();
  const bool fenced = mode == FreeMode::fence && context_.barrier().fence();
  if (!fenced && !stream_ordered) return free_after_wait(claim);
  if (!fenced || identity_.kind == MemoryKind::pinned) {
    // A fence does not stop the host from writing to a pinned block.
    free_later(claim, true);
  } else if (pool_.finish_free(claim, 0)) {
    trim_if_idle();
  }
  return CUDA_SUCCESS;
}

CUresult CudaPool::free_after_wait(const Claim& claim) {
  Waited waited = pending_.any() ? pending_.drain() : context_.barrier().wait();
  if (waited.result == CUDA_SUCCESS && identity_.kind == MemoryKind::device)
    waited.time += context_.wait_for_peers();
  if (waited.result != CUDA_SUCCESS) {
    pool_.cancel_free(claim);
    return waited.result;
  }
  // Without context events idleness cannot be checked, but a free is allowed to wait.
  if (pool_.finish_free(claim, waited.time))
    pool_.trim(Barrier::has_context_events() ? Urgency::if_idle : Urgency::now);
  return CUDA_SUCCESS;
}

void CudaPool::free_later(const Claim& claim, bool close_batch_now) {
  const Backlog backlog = pool_.defer_free(claim, kContextLane).backlog;
  if (!close_batch_now && backlog == Backlog::none) return;
  pending_.close_batch();
  pending_.poll();
  if (backlog == Backlog::too_long) settle(Effort::reorder);
  trim_if_idle();
}

bool make_room_since(std::uint64_t releases) {
  empty_caches(&Counters::evictions);
  const std::uint64_t begun = releases_begun;
  for (Backoff backoff; releases_so_far() < begun;) backoff.wait();
  return releases_so_far() != releases;
}

Bytes empty_caches(Counter reason) {
  Bytes released = 0;
  for_each_pool([&](CudaPool& pool) { released += pool.pool().evict(Budget::kUnlimited, reason); });
  return released;
}

}  // namespace cupool
