#include "shim/managed/blocks.h"

#include <map>
#include <set>

#include "pool/base/held_locks.h"
#include "pool/base/range_set.h"
#include "pool/base/wait.h"
#include "pool/policy/reuse_history.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/memory/managed_support.h"
#include "shim/sync/own_work.h"

namespace cupool {
namespace {

// A block that so many launches have not named is reached in another way, such as a pointer in memory.
constexpr unsigned kLaunchesAwaited = 1000;
// A kernel may reach a block that it does not name. Looking at more than this many would slow the launch.
constexpr std::size_t kMostUnnamedLooks = 8;
// The host may fill a reused block only after its first kernel. So many launches in all look at it for that,
// which costs a small part of what the reuse has saved.
constexpr unsigned kLooksAtAReusedBlock = 8;

// Who sees to it that the block's pages are on the device before its first kernel.
enum class Mover : std::uint8_t {
  cupool_at_the_launch,
  cupool,  // A launch has named it. If it was not moved, a reused block would have been.
  program,
  no_one
};

struct ManagedBlock {
  CudaPool* pool = nullptr;
  Range range;
  std::uint64_t serial = 0;
  bool is_reused = false;
  Mover mover = Mover::no_one;
  std::uint64_t launches_before = 0;
  std::uint64_t awaited_until = 0;  // Launches before the one of this number look at it.
  bool was_on_host_at_launch = false;
  bool was_chosen_for_prefetch = false;
  RangeSet prefetched_by_program;

  // A smaller one shares its 2 MiB page with others, and has little to gain.
  [[nodiscard]] bool is_new_and_large() const { return !is_reused && range.size >= kPage; }
  void leave_to_program() {
    if (mover == Mover::cupool_at_the_launch) mover = Mover::program;
  }
};

// Looks at evenly spread pages, and not at the ends: a host that reads only a header leaves reuse a gain.
bool host_has_pages_of(Range range, Bytes samples) {
  for (Bytes number = 0; number < samples; ++number) {
    if (is_in_memory(range.base + range.size / (2 * samples) * (2 * number + 1))) return true;
  }
  return false;
}

// A launch of a few threads is no faster than its page faults, and seldom covers a large block.
bool is_wide_enough(std::uint64_t threads, Bytes size) {
  constexpr Bytes kMostBytesPerThread = 64 * kKiB;
  constexpr std::uint64_t kThreadsForAnySize = 8192;
  return threads >= std::min(size / kMostBytesPerThread, kThreadsForAnySize);
}

// The pages at its ends may be another block's too.
Range own_pages_of(Range block) {
  if (block.size > kLargestSmall) return block;
  const Address start = round_up(block.base, host_page_size());
  return {start, beyond(host_page_of(block.base + block.size), start)};
}

bool is_filled_by_host(const ManagedBlock& block) {
  // What the prefetch of a new block can lose depends on the answer, so that looks more closely.
  constexpr Bytes kMostSamples = 8;
  if (block.is_new_and_large())
    return host_has_pages_of(block.range, std::min(block.range.size / kPage, kMostSamples));
  // A buffer is often filled only from its start, and a single fault costs more than this block's prefetch.
  return host_has_pages_of(block.range, 1) || is_in_memory(own_pages_of(block.range).base);
}

class ManagedBlocks {
 public:
  void add(ManagedBlock block) {
    const Address base = block.range.base;
    block.launches_before = launches_;
    // The pool also has hits in the parts of its segments that were never used.
    block.is_reused = block.is_reused && block.range.size <= bytes_to_reuse_;
    if (block.is_reused) bytes_to_reuse_ -= block.range.size;
    // Another thread's free of this address may not have been noted yet.
    drop(base);
    await_launches(live_.emplace(base, std::move(block)).first->second, kLaunchesAwaited);
    if (newest_.size() == kMostUnnamedLooks) newest_.erase(newest_.begin());
    newest_.push_back(base);
  }

  ManagedBlock* holding(Address address) {
    const auto after = live_.upper_bound(address);
    if (after == live_.begin()) return nullptr;
    ManagedBlock& block = std::prev(after)->second;
    return address - block.range.base < block.range.size ? &block : nullptr;
  }

  // Another thread may have got the address again.
  ManagedBlock* claimed_by(const Claim& claim) {
    ManagedBlock* block = holding(claim.address);
    return block != nullptr && block->serial == claim.serial ? block : nullptr;
  }

  void note_cached(Bytes size) {
    bytes_to_reuse_ =
        std::min(bytes_to_reuse_ + size, std::max(traits_of(MemoryKind::managed).most_cached, size));
  }

  void drop(Address base) {
    auto dropped = live_.extract(base);
    if (!dropped) return;
    await_launches(dropped.mapped(), 0);
    std::erase(newest_, base);
  }

  void forget(const CudaPool& pool) {
    for (auto next = live_.begin(); next != live_.end();) {
      const auto& [base, block] = *next++;
      if (block.pool == &pool) drop(base);
    }
  }

  // Has so many of the next launches look at the block, if they name it.
  void await_launches(ManagedBlock& block, unsigned count) {
    awaited_.erase({block.awaited_until, block.range.base});
    block.awaited_until = launches_ + count;
    if (count != 0) awaited_.emplace(block.awaited_until, block.range.base);
    publish();
  }

  std::optional<std::vector<NamedBlock>> note_launch(std::span<const Address> words, std::uint64_t threads,
                                                     bool can_prefetch) {
    std::optional<std::vector<NamedBlock>> chosen;
    for (const Address word : words) {
      ManagedBlock* block = holding(word);
      if (block == nullptr || !awaited_.contains({block->awaited_until, block->range.base})) continue;
      if (can_prefetch && block->mover == Mover::cupool_at_the_launch &&
          !is_wide_enough(threads, block->range.size))
        continue;
      if (!chosen) chosen.emplace();
      if (choose_for_prefetch(*block, can_prefetch))
        chosen->push_back(
            {block->pool, own_pages_of(block->range), block->was_on_host_at_launch, block->is_reused});
    }
    for (const Address base : newest_) look_before_kernel(live_.at(base));
    newest_.clear();
    ++launches_;
    awaited_.erase(awaited_.begin(), awaited_.lower_bound({launches_ + 1, 0}));
    publish();
    return chosen;
  }

  void stop_awaiting() {
    ++launches_;
    awaited_.clear();
    publish();
  }

  // Whether a kernel may have had to fault in what the host had left in the block.
  [[nodiscard]] bool may_have_faulted(const ManagedBlock& block) const {
    return block.mover != Mover::cupool && block.mover != Mover::program &&
           launches_ != block.launches_before;
  }

 private:
  // The kernel takes the pages away, and with them the only sign that the host has filled the block.
  static void look_before_kernel(ManagedBlock& block) {
    block.was_on_host_at_launch = block.was_on_host_at_launch || is_filled_by_host(block);
  }

  // For an awaited block that a launch names.
  bool choose_for_prefetch(ManagedBlock& block, bool can_prefetch) {
    std::erase(newest_, block.range.base);
    look_before_kernel(block);
    if (block.mover == Mover::cupool_at_the_launch) {
      block.mover = can_prefetch ? Mover::cupool : Mover::no_one;
      if (block.is_reused) await_launches(block, kLooksAtAReusedBlock);
    }
    const bool is_ours_to_move = block.mover == Mover::cupool;
    // The pages of a reused block are on the device already, unless the host has taken them.
    const bool gains = block.is_reused ? block.was_on_host_at_launch : block.is_new_and_large();
    block.was_chosen_for_prefetch = is_ours_to_move && can_prefetch && gains;
    if (!is_ours_to_move || !block.is_reused || block.was_chosen_for_prefetch) await_launches(block, 0);
    return block.was_chosen_for_prefetch;
  }

  void publish() const { detail::any_block_awaits.store(!awaited_.empty(), std::memory_order_relaxed); }

  std::map<Address, ManagedBlock> live_;
  std::set<std::pair<std::uint64_t, Address>> awaited_;  // Each block's `awaited_until` and its address.
  std::vector<Address> newest_;                          // Allocated since the last launch.
  std::uint64_t launches_ = 0;                           // That have been looked at.
  Bytes bytes_to_reuse_ = 0;                             // Freed into the pools, and not allocated again.
};

constinit ReuseHistory history;
// Never held across a driver call.
constinit Mutex mutex;
constinit ManagedBlocks* blocks = nullptr;

// A signal handler that calls exit can leave the lock held for good. Another thread's launch or hint must not
// hang then, so it waits only for a time.
std::unique_lock<Mutex> lock_within(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock) wait_until(deadline_in(patience), [&] { return lock.try_lock(); });
  return lock;
}

// If this fails, launches are not looked at until the list next changes.
std::unique_lock<Mutex> lock_for_a_launch() {
  // A holder that has only lost its core is usually back within this time.
  constexpr std::chrono::milliseconds kPatience(10);
  std::unique_lock lock = lock_within(kPatience);
  if (!lock) detail::any_block_awaits = false;
  return lock;
}

template <typename Change>
void with_block_at(Address address, Change change) {
  // A hint that is lost would let cupool move the block, so this waits for any holder that is still running.
  constexpr std::chrono::seconds kPatience(1);
  static constinit std::atomic<bool> gave_up_last_time = false;
  const std::unique_lock lock = lock_within(gave_up_last_time ? std::chrono::seconds(0) : kPatience);
  gave_up_last_time.store(!lock, std::memory_order_relaxed);
  if (ManagedBlock* block = lock && blocks != nullptr ? blocks->holding(address) : nullptr) change(*block);
}

// A block of one page costs less to reuse than to get anew, whoever touches it. Poisoning touches them all.
bool is_worth_following(const CudaPool& pool, Bytes size) {
  return size > host_page_size() && settings().pool == PoolMode::on && settings().managed &&
         settings().fill != Fill::poison && can_pool_managed_memory(pool.context());
}

// A block that is attached to the host is meant to stay there.
bool may_be_moved(const CudaPool& pool) {
  return pool.identity().host_flags == 0 && !pool.context().device().reads_pageable_memory;
}

}  // namespace

void note_managed_block(CudaPool& pool, Range block, std::uint64_t serial, bool is_hit) noexcept {
  if (!is_worth_following(pool, block.size)) return;
  const Mover mover = may_be_moved(pool) ? Mover::cupool_at_the_launch : Mover::no_one;
  if (may_be_moved(pool) && (is_hit || block.size >= kPage) && !pool.prefetch_stream().exists()) {
    // The stream is made now, so that no launch waits for it.
    CUstream unused = nullptr;
    if (const OwnWork work(pool.context(), false); work) pool.prefetch_stream().get(unused);
  }
  try {
    const std::scoped_lock lock(mutex);
    if (blocks == nullptr) blocks = new ManagedBlocks;
    blocks->add({.pool = &pool, .range = block, .serial = serial, .is_reused = is_hit, .mover = mover});
  } catch (const std::bad_alloc&) {
    return;  // The block is not followed, which costs only speed.
  }
}

// Reuse loses in two cases. A large block that ends on the host has to be cleared there, and then moved. And
// where the host and a kernel keep faulting on the same pages, the driver throttles both as thrashing.
bool note_managed_free(const Claim& claim) {
  // Two pages show a host that has used over a quarter of the block, from either end.
  constexpr Bytes kSamples = 2;
  // Up to this size a round trip gains from reuse. At 1 MiB it can take over 1.5 times as long.
  constexpr Bytes kLargestForRoundTrips = 256 * kKiB;
  const std::scoped_lock lock(mutex);
  const ManagedBlock* block = blocks != nullptr ? blocks->claimed_by(claim) : nullptr;
  if (block == nullptr) return true;
  const Bytes size = block->range.size;
  const bool may_have_faulted = blocks->may_have_faulted(*block);
  const bool loses_on_host =
      (size > kLargestForRoundTrips || may_have_faulted) && host_has_pages_of(block->range, kSamples);
  history.note(size, loses_on_host || (may_have_faulted && block->was_on_host_at_launch));
  const bool is_kept = size <= kLargestSmall || !loses_on_host;
  if (is_kept && !claim.direct) blocks->note_cached(size);
  return is_kept;
}

void drop_managed_block(const Claim& claim) {
  const std::scoped_lock lock(mutex);
  if (blocks != nullptr && blocks->claimed_by(claim) != nullptr) blocks->drop(claim.address);
}

void forget_managed_blocks(const CudaPool& pool) {
  const std::scoped_lock lock(mutex);
  if (blocks != nullptr) blocks->forget(pool);
}

bool reuse_pays_for(Bytes size) { return history.favours_reuse(size); }

void note_programs_advice(Address address) {
  with_block_at(address, [](ManagedBlock& block) { block.mover = Mover::no_one; });
}

void note_programs_prefetch(Range range) {
  with_block_at(range.base, [&](ManagedBlock& block) {
    block.leave_to_program();
    if (block.mover == Mover::cupool) blocks->await_launches(block, 0);
    block.prefetched_by_program.add(whole_pages_of(range));
  });
}

void note_programs_attachment(Address address) {
  with_block_at(address, [](ManagedBlock& block) { block.leave_to_program(); });
}

bool may_show_cupools_prefetch(Range range) {
  bool may_show = false;
  with_block_at(range.base, [&](const ManagedBlock& block) {
    may_show = block.was_chosen_for_prefetch && !block.prefetched_by_program.covers(range);
  });
  return may_show;
}

std::optional<std::vector<NamedBlock>> note_launch(std::span<const Address> words, std::uint64_t threads,
                                                   bool can_prefetch) {
  const std::unique_lock lock = lock_for_a_launch();
  return lock ? blocks->note_launch(words, threads, can_prefetch) : std::nullopt;
}

void note_failed_prefetch(Address address) {
  const std::unique_lock lock = lock_for_a_launch();
  if (ManagedBlock* block = lock ? blocks->holding(address) : nullptr) block->mover = Mover::no_one;
}

void stop_awaiting_launches() {
  if (const std::unique_lock lock = lock_for_a_launch()) blocks->stop_awaiting();
}

}  // namespace cupool
