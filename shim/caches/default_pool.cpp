#include "shim/caches/default_pool.h"

#include <cstring>
#include <utility>

#include "pool/base/wait.h"
#include "pool/policy/retention.h"
#include "shim/base/process.h"
#include "shim/sync/contexts.h"
#include "shim/sync/own_work.h"

namespace cupool {

namespace {

// The driver gives this much back in under 3 ms, which some later call may have to wait for.
constexpr Bytes most_kept(MemoryKind kind) {
  return kind == MemoryKind::device ? kGiB : traits_of(kind).largest_cached;
}

}  // namespace

// Holds the lock, and at its end makes the trims that other threads have left to it meanwhile.
class DefaultPool::Turn {
 public:
  explicit Turn(DefaultPool& pool) : pool_(pool) { pool.mutex_.lock(); }
  Turn(DefaultPool& pool, std::adopt_lock_t /*tag*/) : pool_(pool) {}
  ~Turn() {
    give_up_lock();
    // Only while that helps, so that other threads cannot keep this one here.
    for (bool helps = true; helps && pool_.trim_is_owed_ && pool_.mutex_.try_lock(); give_up_lock())
      helps = pool_.raised() && pool_.trim_to_allowance();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  void give_up_lock() {
    pool_.scrubber_holds_a_block_.store(pool_.scrubber_.bytes_held() != 0, std::memory_order_relaxed);
    pool_.mutex_.unlock();
  }

  DefaultPool& pool_;
};

DefaultPool::DefaultPool(const Device* device, CUmemoryPool handle, Broker& broker, const Budget& own_pools)
    : device_(device),
      broker_(broker),
      own_pools_(own_pools),
      budget_({.capacity = own_pools.capacity(),
               .cache_limit = settings().*traits_of(kind()).cache_limit,
               .largest_cached = most_kept(kind())},
              broker.allowance()),
      clears_(settings().fill != Fill::none),
      handle_(handle) {
  broker_.join(*this);
  for (older_ = newest; !newest.compare_exchange_weak(older_, this);) {
  }
}

DefaultPool* DefaultPool::find(CUmemoryPool handle) {
  DefaultPool* found = nullptr;
  for_each([&](DefaultPool& pool) {
    if (pool.has_handle(handle)) found = &pool;
  });
  return found;
}

bool DefaultPool::set_threshold(cuuint64_t bytes) {
  return driver::cuMemPoolSetAttribute(handle_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes) == CUDA_SUCCESS;
}

bool DefaultPool::raise() {
  const Turn turn(*this);
  if (state_ != State::untouched) return false;
  const RelaxedCapture relaxed;
  CUmemoryPool handle = handle_;
  const bool wanted =
      !programs_own && budget_.cache_limit() != 0 &&
      (device_ == nullptr || driver::cuDeviceGetDefaultMemPool(&handle, device_->ordinal) == CUDA_SUCCESS);
  handle_ = handle;
  // A threshold may have been set by a route that cupool does not see.
  const bool ours =
      wanted && (std::exchange(restore_failed_, false) || figure(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) == 0);
  // The state comes first, so that no query sees the raised threshold.
  state_ = ours ? State::raised : State::left_alone;
  if (ours && !set_threshold(kUnlimited)) state_ = State::left_alone;
  return raised();
}

Bytes DefaultPool::trim(Bytes held, Bytes most) {
  const NoCancellation uncancelled;
  driver::cuMemPoolTrimTo(handle_, most);
  const Bytes left = figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  if (left < held) broker_.note_return();
  return left;
}

// In this order, an allocation always sees one of the two flags.
void DefaultPool::take_note_of_synchronizations() {
  if (!synchronized_) return;
  holds_old_bytes_ = true;
  synchronized_ = false;
}

void DefaultPool::trim_after_synchronization() {
  // Only another thread's trim of a large peak holds the lock for longer. That must not hold up the
  // synchronizations of every device.
  constexpr std::chrono::milliseconds kLongestLook(3);
  if (!wait_until(deadline_in(kLongestLook), [this] { return mutex_.try_lock(); })) {
    leave_synchronization_for_later();
    trim_is_owed_ = true;
    // The holder may have left just before that note.
    if (!mutex_.try_lock()) return;
  }
  const Turn turn(*this, std::adopt_lock);
  if (!raised()) return;
  const RelaxedCapture relaxed;
  const auto overflows = [this] {
    const Bytes used = figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
    return figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) >= used + charged_ + kPoolPiece;
  };
  if (latest_ == Latest::free || trim_is_owed_ || overflows()) {
    trim_to_allowance();
  } else {
    leave_synchronization_for_later();
  }
}

void DefaultPool::charge(Bytes bytes) {
  budget_.change({.cached = charged_, .slack = charged_}, {.cached = bytes, .slack = bytes});
  charged_ = bytes;
}

// The charge comes before the look at the allowance, so that this or another thread's free sees the excess.
Bytes DefaultPool::take_allowance(Bytes wanted) {
  wanted = std::min({wanted, budget_.largest_cached(), own_pools_.headroom(),
                     beyond(own_pools_.cache_limit(), own_pools_.cached())});
  broker_.claim(budget_.charge_for({.cached = beyond(wanted, charged_)}));
  charge(std::min(wanted, beyond(charged_ + wanted, budget_.excess({.cached = wanted}))));
  charge(beyond(charged_, budget_.excess()));
  if (charged_ < wanted) broker_.note_crowded();
  return charged_;
}

// All that is kept has to be cleared, so it is no more than the program has used since the last clear.
Bytes DefaultPool::worth_clearing(Bytes held, Bytes used) {
  if (synchronizations_to_sit_out_ != 0) {
    --synchronizations_to_sit_out_;
    return 0;
  }
  const Bytes wanted = std::min(held, round_up(figure(CU_MEMPOOL_ATTR_USED_MEM_HIGH), kPoolPiece));
  return wanted >= used + kPoolPiece ? wanted - used : 0;
}

void DefaultPool::clear_or_empty(const PoolScrubber::Wiper& wiper) {
  // A failure costs about as much as a synchronization does bare. So while failures go on, the pause between
  // attempts doubles up to this many synchronizations, which keeps the loss to a few percent.
  constexpr unsigned kLongestPause = 64;
  Context* context = current_context();
  std::optional<OwnWork> work;
  if (context != nullptr && serves(context->device())) work.emplace(*context);
  const Turn turn(*this);
  take_note_of_synchronizations();
  if (raised() && (latest_ == Latest::synchronization || trim_is_owed_)) trim_to_allowance();
  if (!holds_old_bytes_) return;
  // Memory that was freed since the synchronization may still be in use. A clear that had to wait for a
  // kernel would keep the pool's memory from everyone.
  const bool can_clear = raised() && work && *work && latest_ != Latest::free && context->barrier().is_idle();
  const bool cleared = can_clear && scrubber_.scrub(*context, handle_, charged_, wiper);
  if (can_clear) {
    last_pause_ = cleared ? 0 : std::clamp(2 * last_pause_, 1U, kLongestPause);
    synchronizations_to_sit_out_ = last_pause_;
  }
  if (!cleared) release_all(false);
  holds_old_bytes_ = false;
}

CUresult DefaultPool::read(CUmemPool_attribute attribute, void* value,
                           const std::function<CUresult()>& by_driver) {
  const Turn turn(*this);
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT && may_keep_any()) release_all(true);
  const CUresult result = by_driver();
  // The attributes before this one are switches.
  if (result != CUDA_SUCCESS || attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ||
      attribute > CU_MEMPOOL_ATTR_USED_MEM_HIGH)
    return result;
  cuuint64_t bytes = 0;
  std::memcpy(&bytes, value, sizeof(bytes));
  bytes =
      attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && raised() ? 0 : scrubber_.as_bare(attribute, bytes);
  std::memcpy(value, &bytes, sizeof(bytes));
  return result;
}

void DefaultPool::note_reset(CUmemPool_attribute attribute) {
  const Turn turn(*this);
  // The mark starts again from what the pool holds.
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH && may_keep_any()) release_all(true);
  scrubber_.forget_mark(attribute);
}

bool DefaultPool::trim_to_allowance() {
  // Meanwhile, an allocation waits for the lock.
  holds_old_bytes_ = clears_;
  take_note_of_synchronizations();
  // Until this trim has looked, a free that it is about to forget may be of any size.
  may_overflow_ = true;
  trim_is_owed_ = false;
  latest_ = Latest::trim;
  const RelaxedCapture relaxed;
  scrubber_.let_go(handle_, false);
  const Bytes held = figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  const Bytes used = figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  const Bytes allowance = take_allowance(clears_ ? worth_clearing(held, used) : beyond(held, used));
  // The driver keeps at least what it is told to, in whole pieces.
  const Bytes most = (used + allowance) / kPoolPiece * kPoolPiece;
  const Bytes left = held > used + allowance ? trim(held, most) : held;
  charge(std::min(allowance, beyond(left, used)));
  budget_.note_peak_slack();
  may_overflow_ = left >= charged_ + kPoolPiece;
  kept_ = beyond(left, used) + scrubber_.bytes_held();
  holds_old_bytes_ = clears_ && allowance != 0 && left > used;
  return left < held;
}

Bytes DefaultPool::release_all(bool urgent) {
  if (!raised()) return 0;
  trim_is_owed_ = false;
  const RelaxedCapture relaxed;
  const Bytes held = figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  scrubber_.let_go(handle_, urgent);
  kept_ = scrubber_.bytes_held();
  take_note_of_synchronizations();
  Latest synchronization = Latest::synchronization;
  latest_.compare_exchange_strong(synchronization, Latest::trim);
  const Bytes left = held != 0 ? trim(held, 0) : 0;
  charge(0);
  may_overflow_ = left != 0;
  holds_old_bytes_ = false;
  // The scrubber's own trim counts too.
  if (left < held) broker_.note_return();
  return beyond(held, left);
}

std::optional<Bytes> DefaultPool::releasable() {
  if (!raised() || OwnWork::under_way_on_this_thread()) return 0;
  const Turn turn(*this);
  return may_keep_any() ? std::nullopt : std::optional(Bytes{0});
}

Bytes DefaultPool::give_back(const Demand& /*demand*/) {
  if (!raised() || OwnWork::under_way_on_this_thread()) return 0;
  const Turn turn(*this);
  return release_all(true);
}

void DefaultPool::tend(Nanoseconds now, bool crowded) {
  if (!raised()) return;
  if (used_.exchange(false)) used_at_ = now;
  const bool is_idle = used_at_ < idle_before(now, settings().idle_release, crowded);
  const auto has_to_go = [&] { return may_keep_any() && (is_idle || budget_.excess() != 0); };
  // This thread stays off the lock if it can. If it lost its core there, the program's trims would be late.
  if (!has_to_go() && !trim_is_owed_ && !scrubber_holds_a_block_) return;
  const Turn turn(*this);
  if (has_to_go()) release_all(false);
  const RelaxedCapture relaxed;
  scrubber_.let_go(handle_, false);
}

void DefaultPool::restore() {
  if (OwnWork::under_way_on_this_thread()) return;
  const Turn turn(*this);
  if (!raised()) return;
  if (may_keep_any()) release_all(true);
  const RelaxedCapture relaxed;
  scrubber_.close(handle_);
  restore_failed_ = !set_threshold(0);
  state_ = State::untouched;
}

}  // namespace cupool
