#include "shim/memory/managed_hints.h"

#include <map>
#include <set>

#include "pool/base/held_locks.h"
#include "pool/base/range_set.h"
#include "shim/base/pages.h"

namespace cupool {
namespace {

// The advice that undoes another, with the type and id of its location.
using Undoing = std::tuple<CUmem_advise, CUmemLocationType, int>;

struct Hints {
  const CudaPool* pool = nullptr;
  Range block;
  std::set<Undoing> undoings;
  RangeSet prefetched;
};

// A freed block's address can be another's before its hints are dropped, so the serial is part of the key.
using HintsByBlock = std::map<std::pair<Address, std::uint64_t>, Hints>;

constinit Mutex mutex;
constinit HintsByBlock* by_block = nullptr;

template <typename Change>
void change_hints(CudaPool& pool, const BlockInfo& block, Change change) {
  if ((block.flags & kHinted) == 0) pool.pool().set_flag(block.address, kHinted, true);
  const std::scoped_lock lock(mutex);
  if (by_block == nullptr) by_block = new HintsByBlock;
  change(
      by_block
          ->try_emplace({block.address, block.serial}, Hints{&pool, {block.address, block.requested}, {}, {}})
          .first->second);
}

// Advice acts on whole host pages. If a block in [first, last) has advice of its own in `page`, it inherits
// the duty to undo that page.
template <typename Iterator>
bool leave_to_a_neighbour(Iterator first, Iterator last, Address page, const Hints& freed) {
  for (; first != last; ++first) {
    Hints& neighbour = first->second;
    if (page - whole_pages_of(neighbour.block).base >= whole_pages_of(neighbour.block).size) break;
    if (neighbour.undoings.empty()) continue;
    neighbour.undoings.insert(freed.undoings.begin(), freed.undoings.end());
    return true;
  }
  return false;
}

// In the result, `block` is the part to undo.
Hints take_hints(const Claim& claim) {
  const std::scoped_lock lock(mutex);
  auto node =
      by_block != nullptr ? by_block->extract({claim.address, claim.serial}) : HintsByBlock::node_type();
  if (!node) return {};
  Hints& hints = node.mapped();
  const auto above = by_block->upper_bound(node.key());
  const Range pages = whole_pages_of(hints.block);
  const Address last_page = pages.base + pages.size - host_page_size();
  Address start = hints.block.base;
  Address end = start + hints.block.size;
  try {
    if (leave_to_a_neighbour(std::reverse_iterator(above), by_block->rend(), pages.base, hints))
      start = pages.base + host_page_size();
    if (leave_to_a_neighbour(above, by_block->end(), last_page, hints)) end = last_page;
  } catch (const std::bad_alloc&) {
    return std::move(hints);  // The neighbour loses a hint.
  }
  hints.block = {start, beyond(end, start)};
  return std::move(hints);
}

std::optional<Undoing> undoing_of(CUmem_advise advice, CUmemLocation location) {
  switch (advice) {
    case CU_MEM_ADVISE_SET_READ_MOSTLY:
      return Undoing{CU_MEM_ADVISE_UNSET_READ_MOSTLY, CU_MEM_LOCATION_TYPE_HOST, 0};
    case CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
      return Undoing{CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, CU_MEM_LOCATION_TYPE_HOST, 0};
    case CU_MEM_ADVISE_SET_ACCESSED_BY:
      return Undoing{CU_MEM_ADVISE_UNSET_ACCESSED_BY, location.type, location.id};
    default:
      return std::nullopt;
  }
}

}  // namespace

void note_advice(CudaPool& pool, const BlockInfo& block, CUmem_advise advice, CUmemLocation location) {
  if (const std::optional<Undoing> undoing = undoing_of(advice, location))
    change_hints(pool, block, [&](Hints& hints) { hints.undoings.insert(*undoing); });
}

void note_prefetch(CudaPool& pool, const BlockInfo& block, Range range) {
  change_hints(pool, block, [&](Hints& hints) { hints.prefetched.add(whole_pages_of(range)); });
}

bool was_prefetched(const BlockInfo& block, Range range) {
  const std::scoped_lock lock(mutex);
  if (by_block == nullptr) return false;
  const auto found = by_block->find({block.address, block.serial});
  return found != by_block->end() && found->second.prefetched.covers(range);
}

void undo_hints(const Claim& claim) {
  const Hints hints = take_hints(claim);
  if (hints.block.size == 0 || hints.undoings.empty()) return;
  const NoCancellation uncancelled;
  const RelaxedCapture relaxed;
  const CurrentContext current(hints.pool->context().handle());
  // The driver refuses only what it refused to the program as well.
  for (const auto& [advice, type, id] : hints.undoings) {
    CUmemLocation location{};
    location.type = type;
    location.id = id;
    current.call(driver::cuMemAdvise_v2, hints.block.base, hints.block.size, advice, location);
  }
}

void drop_hints(const Claim& claim) { take_hints(claim); }

void forget_hints(const CudaPool& pool) {
  const std::scoped_lock lock(mutex);
  if (by_block != nullptr)
    std::erase_if(*by_block, [&](const auto& entry) { return entry.second.pool == &pool; });
}

}  // namespace cupool
