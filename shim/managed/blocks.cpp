#include "shim/managed/blocks.h"

#include <map>
#include <set>

#include "pool/base/held_locks.h"
#include "pool/base/range_set.h"
#include "pool/policy/host_use.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/memory/managed_support.h"

namespace cupool {
namespace {

// A block that so many launches have not named is reached in another way, such as a pointer in memory.
constexpr unsigned kLaunchesAwaited = 1000;

struct ManagedBlock {
  CudaPool* pool = nullptr;
  Range range;
  std::uint64_t serial = 0;
  bool may_prefetch = false;
  bool began_on_host = false;  // A small block can get pages that an earlier one has left there.
  bool used_by_host = false;
  bool was_chosen_for_prefetch = false;
  RangeSet prefetched_by_program;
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

class ManagedBlocks {
 public:
  void add(ManagedBlock block) {
    const Address base = block.range.base;
    live_.insert_or_assign(base, std::move(block));
    unnamed_.insert(base);
    newest_ = base;
    launches_left_ = kLaunchesAwaited;
    publish();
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

  void drop(Address base) {
    live_.erase(base);
    unnamed_.erase(base);
    publish();
  }

  void forget(const CudaPool& pool) {
    std::erase_if(live_, [&](const auto& entry) { return entry.second.pool == &pool; });
    std::erase_if(unnamed_, [&](Address base) { return !live_.contains(base); });
    publish();
  }

  std::vector<NewBlock> note_launch(std::span<const Address> words, std::uint64_t threads) {
    std::vector<NewBlock> chosen;
    for (const Address word : words) {
      ManagedBlock* block = holding(word);
      if (block == nullptr || !unnamed_.contains(block->range.base)) continue;
      if (block->may_prefetch && !is_wide_enough(threads, block->range.size)) continue;
      unnamed_.erase(block->range.base);
      look_before_kernel(*block);
      block->was_chosen_for_prefetch = block->may_prefetch;
      if (block->may_prefetch) chosen.push_back({block->pool, block->range, block->used_by_host});
    }
    // A kernel may reach a block that it does not name. Looking at all of them would take too long.
    if (ManagedBlock* block = holding(newest_)) look_before_kernel(*block);
    if (launches_left_ <= 1) unnamed_.clear();
    launches_left_ = std::max(launches_left_, 1U) - 1;
    publish();
    return chosen;
  }

  void stop_awaiting() {
    unnamed_.clear();
    publish();
  }

 private:
  // The kernel takes the pages away, and with them the only sign that the host has filled the block.
  void look_before_kernel(ManagedBlock& block) {
    // What a prefetch can lose depends on the answer, so that looks more closely.
    constexpr Bytes kSamplesBeforePrefetch = 8;
    if (newest_ == block.range.base) newest_ = 0;
    const Bytes samples = block.may_prefetch ? std::min(block.range.size / kPage, kSamplesBeforePrefetch) : 1;
    block.used_by_host =
        block.used_by_host || (!block.began_on_host && host_has_pages_of(block.range, samples));
  }

  void publish() const { detail::any_block_is_unnamed.store(!unnamed_.empty(), std::memory_order_relaxed); }

  std::map<Address, ManagedBlock> live_;
  std::set<Address> unnamed_;  // By any launch so far.
  Address newest_ = 0;         // Until the next launch.
  unsigned launches_left_ = 0;
};

constinit HostUse host_use;
// Never held across a driver call.
constinit Mutex mutex;
constinit ManagedBlocks* blocks = nullptr;

template <typename Change>
void with_block_at(Address address, Change change) {
  const std::scoped_lock lock(mutex);
  if (ManagedBlock* block = blocks != nullptr ? blocks->holding(address) : nullptr) change(*block);
}

// A block of one page costs less to reuse than to get anew, whoever touches it. Poisoning touches them all.
bool is_worth_following(const CudaPool& pool, Bytes size) {
  return size > host_page_size() && settings().pool == PoolMode::on && settings().managed &&
         settings().fill != Fill::poison && can_pool_managed_memory(pool.context());
}

// A smaller block shares its 2 MiB page, and one that is attached to the host is meant to stay there.
bool suits_a_prefetch(const CudaPool& pool, Bytes size) {
  return size >= kPage && pool.identity().host_flags == 0 && !pool.context().device().reads_pageable_memory;
}

}  // namespace

void note_managed_block(CudaPool& pool, Range block, std::uint64_t serial, bool is_new) noexcept {
  if (!is_worth_following(pool, block.size)) return;
  try {
    ManagedBlock record{.pool = &pool, .range = block, .serial = serial, .prefetched_by_program = {}};
    record.began_on_host = block.size < kPage && host_has_pages_of(block, 1);
    if (is_new && suits_a_prefetch(pool, block.size)) {
      // The stream is made now, so that the launch does not wait for it.
      const NoCancellation uncancelled;
      CUstream unused = nullptr;
      record.may_prefetch = pool.prefetch_stream().get(unused) == CUDA_SUCCESS;
    }
    const std::scoped_lock lock(mutex);
    if (blocks == nullptr) blocks = new ManagedBlocks;
    blocks->add(std::move(record));
  } catch (const std::bad_alloc&) {
    return;  // The block is not followed, which costs only speed.
  }
}

bool note_managed_free(const Claim& claim) {
  // Two pages show a host that has used a quarter of the block or more, from either end.
  constexpr Bytes kSamples = 2;
  std::unique_lock lock(mutex);
  const ManagedBlock* block = blocks != nullptr ? blocks->claimed_by(claim) : nullptr;
  if (block == nullptr) return false;
  const Range range = block->range;
  bool used_by_host = block->used_by_host;
  lock.unlock();
  used_by_host = used_by_host || host_has_pages_of(range, kSamples);
  host_use.note(range.size, used_by_host);
  return used_by_host;
}

void drop_managed_block(const Claim& claim) {
  const std::scoped_lock lock(mutex);
  if (blocks != nullptr && blocks->claimed_by(claim) != nullptr) blocks->drop(claim.address);
}

void forget_managed_blocks(const CudaPool& pool) {
  const std::scoped_lock lock(mutex);
  if (blocks != nullptr) blocks->forget(pool);
}

bool host_is_expected_to_use(Bytes size) { return host_use.is_expected(size); }

void leave_placement_to_the_program(Address address) {
  with_block_at(address, [](ManagedBlock& block) { block.may_prefetch = false; });
}

void note_programs_prefetch(Range range) {
  with_block_at(range.base, [&](ManagedBlock& block) {
    block.may_prefetch = false;
    block.prefetched_by_program.add(whole_pages_of(range));
  });
}

bool may_show_cupools_prefetch(Range range) {
  bool may_show = false;
  with_block_at(range.base, [&](const ManagedBlock& block) {
    may_show = block.was_chosen_for_prefetch && !block.prefetched_by_program.covers(range);
  });
  return may_show;
}

std::vector<NewBlock> note_launch(std::span<const Address> words, std::uint64_t threads) {
  const std::scoped_lock lock(mutex);
  return blocks->note_launch(words, threads);
}

void stop_awaiting_launches() {
  const std::scoped_lock lock(mutex);
  blocks->stop_awaiting();
}

}  // namespace cupool
