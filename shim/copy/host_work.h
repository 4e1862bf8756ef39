// The host's half of a staged copy: moving pieces between the program's memory and a ring of pinned chunks.
// It makes no CUDA call.
#pragma once

#include "shim/base/pieces.h"
#include "shim/copy/copy.h"

namespace cupool {

struct HostWork {
  // More than the helpers' caches hold, so that a slot has left them when its turn comes again. With half as
  // much, copies to the host run at 60% of the speed.
  static constexpr Bytes kRingBytes = 32 * kMiB;
  static constexpr Bytes kLargestChunk = kRingBytes / Pieces::kWindow;

  [[nodiscard]] Address slot_of(std::uint64_t chunk) const {
    return ring + (first_offset + chunk * chunk_bytes) % kRingBytes;
  }
  [[nodiscard]] bool move(std::uint64_t chunk, std::uint64_t piece) const;

  ChunkSequence chunks;
  Address ring = 0;
  Bytes chunk_bytes = 0;
  Bytes piece_bytes = 0;
  // Each piece's pages are mapped before it is moved. Where that fails, the work fails instead of faulting.
  bool maps_each_piece = false;
  Bytes first_offset = 0;  // A multiple of `chunk_bytes`.
};

// Whether the kernel can say that a page is out of reach without raising a signal. That needs Linux 5.14.
bool can_map_first();

}  // namespace cupool
