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
constexpr Bytes kMostKept = kGiB;

}  // namespace

DefaultPool::DefaultPool(CUdevice device, Broker& broker, const Budget& device_pools)
    : device_(device),
      broker_(broker),
      device_pools_(device_pools),
      budget_({.capacity = device_pools.capacity(),
               .cache_limit = settings().cache_limit,
               .largest_cached = kMostKept},
              broker.allowance()),
      clears_(settings().fill != Fill::none) {}

bool DefaultPool::set_threshold(cuuint64_t bytes) {
  return driver::cuMemPoolSetAttribute(handle_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes) == CUDA_SUCCESS;
}

bool DefaultPool::raise() {
  const std::scoped_lock lock(mutex_);
  if (state_ != State::untouched) return false;
  const RelaxedCapture relaxed;
  CUmemoryPool handle = nullptr;
  const bool wanted = !programs_own && budget_.cache_limit() != 0 &&
                      driver::cuDeviceGetDefaultMemPool(&handle, device_) == CUDA_SUCCESS;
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
  // Other holders of the lock need less than this, unless a signal handler has interrupted them.
  constexpr std::chrono::seconds kLongestHold(1);
  std::unique_lock lock(mutex_, std::defer_lock);
  // Another thread's trim of a peak must not hold up the synchronizations of every device. If that trim is
  // still under way after the note, it will see the note.
  const auto is_left_to_a_trim = [this] {
    return is_trimming_a_peak_ && (leave_synchronization_for_later(), is_trimming_a_peak_.load());
  };
  if (!wait_until(deadline_in(kLongestHold), [&] { return lock.try_lock() || is_left_to_a_trim(); }))
    leave_synchronization_for_later();
  if (!lock || !raised()) return;
  const RelaxedCapture relaxed;
  const auto overflows = [this] {
    const Bytes used = figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
    return figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) >= used + charged_ + kPoolPiece;
  };
  if (latest_ == Latest::free || overflows()) return trim_to_allowance();
  leave_synchronization_for_later();
}

void DefaultPool::charge(Bytes bytes) {
  budget_.change({.cached = charged_, .slack = charged_}, {.cached = bytes, .slack = bytes});
  charged_ = bytes;
}

// The charge comes before the look at the allowance, so that this or another thread's free sees the excess.
Bytes DefaultPool::take_allowance(Bytes wanted) {
  wanted = std::min({wanted, budget_.largest_cached(), device_pools_.headroom(),
                     beyond(device_pools_.cache_limit(), device_pools_.cached())});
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

void DefaultPool::clear_or_empty() {
  // A failure costs about as much as a synchronization does bare. So while failures go on, the pause between
  // attempts doubles up to this many synchronizations, which keeps the loss to a few percent.
  constexpr unsigned kLongestPause = 64;
  Context* context = current_context();
  std::optional<OwnWork> work;
  if (context != nullptr && context->device().ordinal == device_) work.emplace(*context);
  const std::scoped_lock lock(mutex_);
  take_note_of_synchronizations();
  if (raised() && latest_ == Latest::synchronization) trim_to_allowance();
  if (!holds_old_bytes_) return;
  // Memory that was freed since the synchronization may still be in use. A clear that had to wait for a
  // kernel would keep the pool's memory from everyone.
  const bool can_clear = raised() && work && *work && latest_ != Latest::free && context->barrier().is_idle();
  const bool cleared = can_clear && scrubber_.scrub(*context, handle_);
  if (can_clear) {
    last_pause_ = cleared ? 0 : std::clamp(2 * last_pause_, 1U, kLongestPause);
    synchronizations_to_sit_out_ = last_pause_;
  }
  if (!cleared) release_all(false);
  holds_old_bytes_ = false;
}

CUresult DefaultPool::read(CUmemPool_attribute attribute, void* value,
                           const std::function<CUresult()>& by_driver) {
  const std::scoped_lock lock(mutex_);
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
  const std::scoped_lock lock(mutex_);
  // The mark starts again from what the pool holds.
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH && may_keep_any()) release_all(true);
  scrubber_.forget_mark(attribute);
}

void DefaultPool::trim_to_allowance() {
  while (trim_once() && latest_ == Latest::synchronization) {
  }
}

// True if it has trimmed a peak, so that other threads may have left their synchronizations to it.
bool DefaultPool::trim_once() {
  // Meanwhile, an allocation waits for the lock.
  holds_old_bytes_ = clears_;
  take_note_of_synchronizations();
  latest_ = Latest::trim;
  const RelaxedCapture relaxed;
  scrubber_.let_go(handle_, false);
  const Bytes held = figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  const Bytes used = figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  const Bytes allowance = take_allowance(clears_ ? worth_clearing(held, used) : beyond(held, used));
  // The driver keeps at least what it is told to, in whole pieces.
  const Bytes most = (used + allowance) / kPoolPiece * kPoolPiece;
  is_trimming_a_peak_ = held > most + kMostKept;
  const Bytes left = held > used + allowance ? trim(held, most) : held;
  charge(std::min(allowance, beyond(left, used)));
  budget_.note_peak_slack();
  may_overflow_ = left >= charged_ + kPoolPiece;
  kept_ = beyond(left, used) + scrubber_.bytes_held();
  holds_old_bytes_ = clears_ && allowance != 0 && left > used;
  return is_trimming_a_peak_.exchange(false);
}

Bytes DefaultPool::release_all(bool urgent) {
  if (!raised()) return 0;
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
  const std::scoped_lock lock(mutex_);
  return may_keep_any() ? std::nullopt : std::optional(Bytes{0});
}

Bytes DefaultPool::give_back(const Demand& /*demand*/) {
  if (!raised() || OwnWork::under_way_on_this_thread()) return 0;
  const std::scoped_lock lock(mutex_);
  return release_all(true);
}

void DefaultPool::tend(Nanoseconds now, bool crowded) {
  if (!raised()) return;
  const std::scoped_lock lock(mutex_);
  if (raised() && latest_ == Latest::synchronization) trim_to_allowance();
  if (used_.exchange(false)) used_at_ = now;
  const bool is_idle = used_at_ < idle_before(now, settings().idle_release, crowded);
  if (kept() != 0 && (is_idle || budget_.excess() != 0)) release_all(false);
  const RelaxedCapture relaxed;
  scrubber_.let_go(handle_, false);
}

void DefaultPool::restore() {
  if (OwnWork::under_way_on_this_thread()) return;
  const std::scoped_lock lock(mutex_);
  if (!raised()) return;
  if (may_keep_any()) release_all(true);
  const RelaxedCapture relaxed;
  scrubber_.close(handle_);
  restore_failed_ = !set_threshold(0);
  state_ = State::untouched;
}

}  // namespace cupool
