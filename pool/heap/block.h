// The records that describe memory. All of them live on the host and refer to each other by index, so a
// plain copy of an arena is a snapshot.
#pragma once

#include <algorithm>
#include <cstdint>

#include "pool/base/address.h"

namespace cupool {

using BlockId = std::uint32_t;
using SegmentId = std::uint32_t;
// A call stack, numbered by whoever records them. 0 is unknown.
using SiteId = std::uint32_t;
inline constexpr std::uint32_t kNone = 0;

// The driver's own alignments: small blocks come in units, larger ones in pages.
inline constexpr Bytes kUnit = 512;
inline constexpr Bytes kLargestSmall = kMiB;

constexpr Bytes block_size_for(Bytes request) {
  return request <= kLargestSmall ? round_up(request, kUnit) : round_up(request, kPage);
}

enum class BlockState : std::uint8_t {
  spare,     // The record describes nothing.
  free,      // Anyone may have it.
  live,      // The program has it.
  freeing,   // The program's free is under way.
  pending,   // Freed, but earlier work may still touch it.
  retired,   // Freed, but someone outside the process may still see it.
  leased,    // A thread carves it for itself.
  dirty,     // Freed, and it still holds its last owner's bytes.
  clearing,  // Those bytes are being cleared.
};

constexpr bool in_use(BlockState state) { return state == BlockState::live || state == BlockState::freeing; }
// Such a block does not keep its segment from going back.
constexpr bool vacant(BlockState state) {
  return state == BlockState::free || state == BlockState::dirty || state == BlockState::clearing;
}

// Things the program did to a live block. A small block is exported with its page, and has no flag for it.
enum BlockFlag : std::uint8_t { kExported = 1, kSyncMemops = 2, kStreamOrdered = 4, kHinted = 8 };

// A run of a segment. It is either whole pages or lies inside one page.
struct alignas(64) Block {
  Address address = 0;
  Bytes size = 0;
  union {
    Bytes requested = 0;  // live
    std::uint64_t tick;   // pending; for a block that is being cleared, the number of its batch
  };
  union {
    std::uint64_t serial = 0;  // live
    std::uint64_t lane;        // pending
  };
  SegmentId segment = kNone;
  BlockId below = kNone;  // Neighbours by address.
  BlockId above = kNone;
  BlockId previous = kNone;  // Links of the one list that its state puts it in.
  BlockId next = kNone;
  union {
    SiteId site = 0;      // live
    std::uint32_t frees;  // pending: how many of the program's frees it stands for
  };
  BlockState state = BlockState::spare;
  std::uint8_t flags = 0;

  [[nodiscard]] bool whole_pages() const { return size >= kPage; }
};

// Each kind has a list of its empty segments.
enum class SegmentKind : std::uint8_t {
  spare,         // The record describes nothing.
  direct,        // One block that goes back to the driver when it is freed.
  condemned,     // Empty, and never to be used again.
  pooled,        // Cached when it is empty.
  preallocated,  // The user asked for it.
};
inline constexpr std::size_t kSegmentKinds = 5;

// What every allocation and free needs lies in the first cache line.
struct alignas(64) Segment {
  Range range;
  Bytes busy_bytes = 0;  // In blocks that are not vacant.
  Bytes retired_bytes = 0;
  // The most that would be stranded if only one of its blocks stayed live. It falls only when it empties.
  Bytes at_risk = 0;
  BlockId first = kNone;
  SegmentId previous = kNone;  // Links of a list of empty segments, or of spare records.
  SegmentId next = kNone;
  std::uint32_t bitmap = kNone;  // In the StartIndex.
  SegmentKind kind = SegmentKind::spare;
  std::uint8_t size_class = 0;
  bool has_exported_pages = false;
  bool sealed = false;  // No part of it is used again.
  std::uint64_t empty_since = 0;

  [[nodiscard]] bool empty() const { return busy_bytes == 0; }
  [[nodiscard]] bool reusable() const { return kind >= SegmentKind::pooled; }
  // Otherwise a block takes all of it. A pinned segment may end inside a page, as the driver's own do.
  [[nodiscard]] bool splits() const {
    return reusable() && range.size <= kMaxCarvedSegment && range.size % kPage == 0;
  }
  // Whether what is not live in it is held because of cupool.
  [[nodiscard]] bool holds_slack() const {
    return kind == SegmentKind::pooled || kind == SegmentKind::condemned;
  }
  // What a block of this size would add to `at_risk`. The user answers for preallocated memory.
  [[nodiscard]] Bytes risk_added_by(Bytes size) const {
    if (kind != SegmentKind::pooled) return 0;
    // All small blocks count as nothing, so that only the first in a page needs a decision.
    const Bytes risk = range.size - (size < kPage ? 0 : size);
    return beyond(risk, at_risk);
  }
};

}  // namespace cupool
