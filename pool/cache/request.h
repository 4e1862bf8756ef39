// What goes into a pool and what comes out.
#pragma once

#include "pool/base/reasons.h"
#include "pool/heap/occupancy.h"

namespace cupool {

class Lease;

struct Request {
  Bytes bytes = 0;
  SiteId site = 0;
  Lane lane = kContextLane;  // On a stream's lane, the block is needed only in that stream's order.
  // A small block gets a new page rather than a place among the driver's own, whatever that may strand.
  bool prefers_new_page = false;
};

enum class Outcome : std::uint8_t { ok, out_of_memory, over_limit, source_error };

struct Allocation {
  Outcome outcome = Outcome::ok;
  int error = 0;  // The source's own code, for source_error.
  Address address = 0;
  std::uint64_t serial = 0;
  LanePoint freed_at;  // Where a block that was still pending had been freed; otherwise tick 0.
  bool direct = false;
  Reason missed_because = Reason::none;  // None for a hit.

  explicit operator bool() const { return address != 0; }
};

// A free that has begun. Until it is finished or cancelled, no one can free or get the block.
struct Claim {
  BlockId block = kNone;
  std::uint32_t generation = 0;
  std::uint64_t serial = 0;
  std::uint8_t flags = 0;
  bool direct = false;
  bool is_last = false;     // No other block of its segment is in use.
  Bytes adds_to_cache = 0;  // If so, by how much the free would raise the charge for the segment.
  Lease* lease = nullptr;   // For a block that was part of a lease, and so had no record of its own.
  Address address = 0;
  Bytes requested = 0;  // Not known for a part of a lease.

  explicit operator bool() const { return block != kNone; }
};

struct Deferral {
  Tick tick = 0;
  Backlog backlog = Backlog::none;
};

struct BlockInfo {
  Address address = 0;
  Bytes requested = 0;
  Bytes size = 0;
  Range segment;
  std::uint64_t serial = 0;
  std::uint8_t flags = 0;
};

}  // namespace cupool
