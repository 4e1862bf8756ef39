// Follows each managed block from its allocation to its free, whether the pool or the driver has served it.
//
// That shows which blocks a launch is the first to name, which are the ones to prefetch, and whether blocks
// of a size are worth reusing. A managed page is mapped into the process only while it lies on the host, so
// mincore() shows the host's use.
#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "shim/memory/cuda_pool.h"

namespace cupool {

// `is_hit` says that the pool has served it without asking the driver.
void note_managed_block(CudaPool& pool, Range block, std::uint64_t serial, bool is_hit) noexcept;
// Call while the block is still the program's. False if its memory should not be cached.
bool note_managed_free(const Claim& claim);
// Call once the free has succeeded.
void drop_managed_block(const Claim& claim);
void forget_managed_blocks(const CudaPool& pool);
bool reuse_pays_for(Bytes size);

// The program has given advice on the block at this address, or has discarded pages of it.
void note_programs_advice(Address address);
void note_programs_prefetch(Range range);
// The driver has attached one of its own blocks to a stream or to the host. A prefetch then gains nothing.
void note_programs_attachment(Address address);
// Whether the driver may report a prefetch for the range that was cupool's and not the program's.
bool may_show_cupools_prefetch(Range range);

namespace detail {
inline constinit std::atomic<bool> any_block_awaits = false;
}  // namespace detail

// While this is false, a launch need not be looked at.
inline bool any_managed_block_awaits_a_launch() {
  return detail::any_block_awaits.load(std::memory_order_relaxed);
}

struct NamedBlock {
  CudaPool* pool = nullptr;
  Range range;
  bool is_on_host = false;
  bool is_reused = false;
};
// Call before a launch of so many threads that passes these words. Gives the blocks to prefetch for it, or
// nothing if it names no block that was awaiting a launch.
std::optional<std::vector<NamedBlock>> note_launch(std::span<const Address> words, std::uint64_t threads,
                                                   bool can_prefetch);
void note_failed_prefetch(Address address);
// Launches are not looked at again until the next allocation.
void stop_awaiting_launches();

}  // namespace cupool
