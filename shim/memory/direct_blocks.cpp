#include "shim/memory/direct_blocks.h"

#include <map>
#include <utility>

#include "pool/base/held_locks.h"
#include "shim/base/postponed.h"
#include "shim/base/process.h"
#include "shim/memory/free_modes.h"
#include "shim/memory/managed_support.h"
#include "shim/sources/direct_threads.h"
#include "shim/sync/own_work.h"

namespace cupool {
namespace {

// The small blocks that are live in the driver, and the places where freed ones have left their bytes.
class Ledger {
 public:
  // True if the block may hold old bytes.
  bool add(Range block) {
    if (DirectThreads::several()) keep_old_bytes(std::exchange(last_of_a_page_, {}));
    live_[block.base] = {.size = block.size};
    return forget_old_bytes(block);
  }

  void note_export(Address pointer) {
    auto found = live_.upper_bound(pointer);
    if (found == live_.begin()) return;
    auto& [base, block] = *--found;
    if (pointer - base < block.size) block.exported = true;
  }

  // True if the block has to be cleared now.
  bool begin_free(Range block, bool on_stream, bool page_may_stay, bool needs_zeros) {
    const auto found = live_.try_emplace(block.base, Live{.size = block.size}).first;
    // A free on a stream happens later, so its page counts as in use from now on.
    found->second.leaving = !on_stream;
    // An importer may still read it, and a clear on the program's stream could hold that stream up.
    if (found->second.exported || on_stream) {
      keep_old_bytes(block);
      return false;
    }
    const Address page = block.base / kPage * kPage;
    const bool alone =
        live_.lower_bound(page) == found && live_.lower_bound(page + kPage) == std::next(found);
    if (alone && !page_may_stay && !DirectThreads::several()) {
      last_of_a_page_ = block;
      return false;
    }
    // Zeros may be needed by the time that the place is allocated again.
    if (!needs_zeros) keep_old_bytes(block);
    return needs_zeros;
  }

  void finish_free(Address address) {
    // Another thread may have got the address already.
    if (const auto found = live_.find(address); found != live_.end() && found->second.leaving)
      live_.erase(found);
    if (!DirectThreads::several()) last_of_a_page_ = {};
  }

 private:
  struct Live {
    Bytes size = 0;
    bool exported = false;
    bool leaving = false;
  };

  void keep_old_bytes(Range range) {
    if (range.size == 0) return;
    forget_old_bytes(range);
    old_starts_by_end_[range.base + range.size] = range.base;
  }

  bool forget_old_bytes(Range range) {
    const Address end = range.base + range.size;
    bool any = false;
    for (auto old = old_starts_by_end_.upper_bound(range.base);
         old != old_starts_by_end_.end() && old->second < end;) {
      any = true;
      if (old->second < range.base) old_starts_by_end_[range.base] = old->second;
      old->second = end;
      if (old->first <= end) old = old_starts_by_end_.erase(old);
    }
    return any;
  }

  // One that died with its context stays, which costs only needless clears.
  std::map<Address, Live> live_;
  std::map<Address, Address> old_starts_by_end_;
  // The driver gives a page back with its last block, so that one is not cleared. But a second thread's first
  // block can get into the page during that free.
  Range last_of_a_page_;
};

constinit std::atomic<bool> driver_bytes_kept = false;
constinit Mutex mutex;
constinit Ledger* ledger = nullptr;
constinit std::atomic<bool> records_lost = false;

// Always true once memory for the records has run out, since a clear is the safe choice.
template <typename Question>
bool ask_ledger(Question question) {
  try {
    const std::scoped_lock lock(mutex);
    if (ledger == nullptr) ledger = new Ledger;
    return question(*ledger) || records_lost;
  } catch (const std::bad_alloc&) {
    records_lost = true;
    return true;
  }
}

bool is_small_and_filled(Range block) {
  return block.size < kPage && settings().pool == PoolMode::on && settings().fill == Fill::zero;
}

bool has_own_bytes_in_driver(CudaPool& pool) {
  return pool.traits().exportable && (driver_bytes_kept || pool.context().barrier().keeps_a_byte());
}

// Otherwise the driver has seen every small block of the kind, and places them as it does bare.
bool placement_differs(CudaPool& pool) {
  if (pool.traits().migrates && settings().managed && can_pool_managed_memory(pool.context())) return true;
  return pool.source().has_had_a_segment() || has_own_bytes_in_driver(pool);
}

void take_off_record(CudaPool& pool, Range block) {
  prepare_direct_free(pool, block, true);
  if (const Claim claim = pool.pool().begin_free(block.base)) pool.pool().finish_free(claim, 0);
}

}  // namespace

void note_driver_bytes_kept() { driver_bytes_kept = true; }

bool note_direct_block(CudaPool& pool, Range block, bool is_last_resort) {
  if (!is_small_and_filled(block)) return true;
  // Pinned memory is never cleared at the free, where a forked child may still be reading it.
  const bool has_old_bytes =
      pool.traits().on_host || ask_ledger([&](Ledger& blocks) { return blocks.add(block); });
  if (pool.traits().host_visible) {
    if (has_old_bytes && placement_differs(pool)) pool.eraser().fill(block, 0, nullptr);
    return true;
  }
  if (!placement_differs(pool)) return true;
  DirectClearer& clearer = pool.direct_clearer();
  clearer.prepare();
  return !has_old_bytes ||
         clearer.clear_or_set_aside(block, is_last_resort, [&] { take_off_record(pool, block); });
}

void note_direct_export(Address pointer) {
  make_outside_locks([pointer] {
    const std::scoped_lock lock(mutex);
    if (ledger != nullptr) ledger->note_export(pointer);
  });
}

CUresult prepare_direct_free(CudaPool& pool, Range block, bool on_stream) {
  if (!is_small_and_filled(block) || pool.traits().on_host) return CUDA_SUCCESS;
  DirectThreads::note(block.size);
  const bool page_may_stay = has_own_bytes_in_driver(pool);
  const bool needs_zeros = placement_differs(pool);
  const bool due = ask_ledger(
      [&](Ledger& blocks) { return blocks.begin_free(block, on_stream, page_may_stay, needs_zeros); });
  if (!due || on_stream || !needs_zeros) return CUDA_SUCCESS;
  if (const CUresult verdict = driver_verdict(); verdict != CUDA_SUCCESS) return verdict;
  if (wait_for_users(pool).result != CUDA_SUCCESS) return CUDA_SUCCESS;
  // The driver's free waits for the clear.
  if (const OwnWork work(pool.context()); work) {
    const std::scoped_lock lock(pool.eraser().queue().mutex);
    pool.eraser().clear(block);
  }
  return CUDA_SUCCESS;
}

void finish_direct_free(Address address) {
  const std::scoped_lock lock(mutex);
  if (ledger != nullptr) ledger->finish_free(address);
}

}  // namespace cupool
