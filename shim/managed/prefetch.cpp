#include "shim/managed/prefetch.h"

#include <algorithm>

#include "pool/base/wait.h"
#include "shim/base/activity.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/sync/captures.h"
#include "shim/sync/contexts.h"
#include "shim/sync/own_work.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;
using Time = LossBudget::Time;

// What a needless prefetch loses for each MiB, as measured on an H200.
struct Loss {
  Time in_the_call;
  Time later;
};
// Pages that were never touched have to be freed again.
constexpr Loss kLossIfUntouched{6us, 6us};
// Pages that the host has filled may have to come back, one fault after another.
constexpr Loss kLossIfOnHost{25us, 220us};
// What each prefetch loses beside that.
constexpr Time kLossPerCall = 100us;
// A smaller part of a block gains less than it takes to wait for the kernel.
constexpr Bytes kSmallestPart = 8 * kMiB;
// A kernel that has started, and is limited by its page faults, gets through a prefetched part in this time.
constexpr Time kLongestWait = 2ms;
// A look at a launch that names no block can gain nothing. Its charge leaves such looks a quarter of the
// budget.
constexpr int kWeightOfAVainLook = 4;
// Launches are looked at despite a debt of up to this, so that a wait which was in vain does not end that.
constexpr Time kDebtAllowedForLooks = 2 * kLongestWait;

constinit LossBudget budget;
// Only tried, so that no launch waits for another thread's prefetch.
constinit Mutex moving;

Time since(Nanoseconds start) { return Time(monotonic_now() - start); }

// The driver moves a page's neighbours along with it, so this one lies well past what was prefetched.
Address watched_page_of(Range rest) { return rest.base + std::min(rest.size, kPage) / 2; }

// The program's stream will not do. Behind unfinished work, the driver makes a prefetch on the thread that
// runs host functions, and one of those may be waiting for this very kernel.
bool prefetch(CudaPool& pool, Range range) {
  const std::unique_lock lock(moving, std::try_to_lock);
  if (!lock) return false;
  const OwnWork work(pool.context(), false);
  CUstream stream = nullptr;
  if (!work || pool.prefetch_stream().query(kLongestWait) != CUDA_SUCCESS ||
      pool.prefetch_stream().get(stream) != CUDA_SUCCESS)
    return false;
  CUmemLocation device{};
  device.type = CU_MEM_LOCATION_TYPE_DEVICE;
  device.id = pool.identity().device;
  return counted(Way::prefetches, range.size, [&] {
           return driver::cuMemPrefetchAsync_v2(range.base, range.size, device, 0, stream);
         }) == CUDA_SUCCESS;
}

// The reuse has saved the host more than this can lose. So only a prefetch that takes far longer than usual
// is charged, as on a card that others keep busy.
void prefetch_reused_block(const NamedBlock& block) {
  constexpr int kTimesTheUsual = 4;
  const Time usual =
      kLossPerCall + kLossIfOnHost.in_the_call * static_cast<Time::rep>(block.range.size / kMiB);
  const Nanoseconds start = monotonic_now();
  if (block.range.size != 0 && !prefetch(*block.pool, block.range)) note_failed_prefetch(block.range.base);
  budget.charge(std::max(since(start) - kTimesTheUsual * usual, 0ns));
}

}  // namespace

LaunchPrefetches::LaunchPrefetches(const Launch& launch) noexcept {
  if (budget.balance(uptime()) < -kDebtAllowedForLooks) {
    stop_awaiting_launches();
    return;
  }
  const Nanoseconds start = monotonic_now();
  try {
    const NoCancellation uncancelled;
    // A launch in a capture runs no kernel.
    const bool can_prefetch = !capture_possible() && !several_live_contexts();
    std::optional<std::vector<NamedBlock>> named =
        note_launch(words_passed_by(launch), launch.threads, can_prefetch);
    // A look is charged if it finds no awaited block, or a new one to prefetch.
    if (!named) {
      budget.charge(kWeightOfAVainLook * since(start));
      return;
    }
    if (!std::ranges::all_of(*named, &NamedBlock::is_reused)) budget.charge(since(start));
    for (const NamedBlock& block : *named) {
      if (block.is_reused) prefetch_reused_block(block);
    }
    std::erase_if(*named, [](const NamedBlock& block) { return block.is_reused; });
    plan(*named);
  } catch (const std::bad_alloc&) {
    moves_.clear();
  }
  for (std::size_t at = 0; at < moves_.size(); ++at) {
    // Blocks on the host share the budget, since the kernel stalls at the first of them that lacks a page.
    move_next_part(moves_[at], moves_[at].rest.is_on_host ? moves_.size() - at : 1);
  }
}

void LaunchPrefetches::plan(const std::vector<NamedBlock>& new_blocks) {
  if (new_blocks.empty() || budget.balance(uptime()) < kLossPerCall) return;
  const OwnWork work(new_blocks.front().pool->context(), false);
  std::size_t free_bytes = 0;
  std::size_t total = 0;
  const Nanoseconds start = monotonic_now();
  if (!work || driver::cuMemGetInfo_v2(&free_bytes, &total) != CUDA_SUCCESS) return;
  budget.charge(since(start));
  // Pages that fill the card would push out others, which the kernel may need.
  Bytes room = free_bytes / 2;
  for (const NamedBlock& block : new_blocks) {
    if (block.range.size > room) continue;
    room -= block.range.size;
    moves_.push_back({block});
  }
  std::ranges::stable_partition(moves_, [](const Move& move) { return !move.rest.is_on_host; });
}

void LaunchPrefetches::move_next_part(Move& move, std::size_t sharers) {
  Range& rest = move.rest.range;
  const Loss loss = move.rest.is_on_host ? kLossIfOnHost : kLossIfUntouched;
  const Time share = budget.balance(uptime()) / static_cast<Time::rep>(sharers) - kLossPerCall;
  const auto affordable = static_cast<Bytes>(std::max(share, 0ns) / (loss.in_the_call + loss.later)) * kMiB;
  const Bytes bytes = affordable >= rest.size ? rest.size : affordable / kPage * kPage;
  move.at_stake = 0ns;
  if (bytes < std::min(rest.size, kSmallestPart)) return;

  const Nanoseconds start = monotonic_now();
  const bool moved = prefetch(*move.rest.pool, {rest.base, bytes});
  const Time later = moved ? loss.later * static_cast<Time::rep>(bytes / kMiB) : 0ns;
  budget.charge(since(start) + kLossPerCall + later);
  rest = {rest.base + bytes, rest.size - bytes};
  if (rest.size != 0 && is_in_memory(watched_page_of(rest))) move.at_stake = later;
}

void LaunchPrefetches::follow_the_kernel() noexcept {
  const auto is_reached = [](const Move& move) { return !is_in_memory(watched_page_of(move.rest.range)); };
  for (;;) {
    std::erase_if(moves_, [](const Move& move) { return move.at_stake == 0ns; });
    if (moves_.empty()) return;
    const NoCancellation uncancelled;
    const Nanoseconds start = monotonic_now();
    const bool any_is_reached =
        wait_until(deadline_in(kLongestWait), [&] { return std::ranges::any_of(moves_, is_reached); });
    budget.charge(since(start));
    if (!any_is_reached) return;
    for (Move& move : moves_) {
      if (!is_reached(move)) continue;
      budget.refund(move.at_stake);
      move_next_part(move, 1);
    }
  }
}

}  // namespace cupool
