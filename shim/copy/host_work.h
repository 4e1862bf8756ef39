// The host's half of a staged copy: moving pieces between the program's memory and a ring of pinned chunks.
// Any number of threads take pieces from it. It makes no CUDA call.
#pragma once

#include <array>
#include <atomic>

#include "pool/base/clock.h"
#include "shim/copy/copy.h"

namespace cupool {

// Helpers may still look at it after a copy has ended, so it is never destroyed.
class HostWork {
 public:
  // How many chunks may be between their first step and their last.
  static constexpr std::size_t kWindow = 16;
  // More than the helpers' caches hold, so that a slot has left them when its turn comes again. With half as
  // much, copies to the host run at 60% of the speed.
  static constexpr Bytes kRingBytes = 32 * kMiB;
  static constexpr Bytes kLargestChunk = kRingBytes / kWindow;

  struct Plan {
    Chunks chunks;
    Address ring = 0;
    Bytes chunk_bytes = 0;
    Bytes piece_bytes = 0;
    // Each piece's pages are mapped before it is moved. Where that fails, the work fails instead of faulting.
    bool maps_each_piece = false;
    Bytes first_offset = 0;  // Set by open(), so that small copies go round the whole ring too.

    [[nodiscard]] Address slot_of(std::uint64_t chunk) const {
      return ring + (first_offset + chunk * chunk_bytes) % kRingBytes;
    }
    [[nodiscard]] std::uint64_t pieces_per_chunk() const { return chunk_bytes / piece_bytes; }
  };

  // For the one thread that owns the copy.
  const Plan& open(const Plan& plan);
  // The pieces of the first so many chunks may be moved.
  void allow(std::uint64_t chunks) { allowed_ = chunks * plan_.pieces_per_chunk(); }
  // True once, when all of the chunk's pieces have been moved.
  bool take_finished(std::uint64_t chunk);
  [[nodiscard]] bool failed() const { return failed_.load(); }
  // Waits for the pieces that have been taken.
  void close(Nanoseconds deadline = ~Nanoseconds{0});

  // False if there is none to take now.
  bool move_a_piece();

 private:
  // The ticket holds the next piece's number. Its high bits count copies, so that a late helper takes
  // nothing.
  static constexpr int kPieceBits = 40;
  static constexpr std::uint64_t kPieceMask = (std::uint64_t{1} << kPieceBits) - 1;
  struct alignas(64) Count {
    std::atomic<std::uint64_t> pieces = 0;
  };

  bool move(std::uint64_t chunk, std::uint64_t piece) const;

  Plan plan_;
  Bytes next_offset_ = 0;
  std::uint64_t finished_pieces_ = 0;
  alignas(64) std::atomic<std::uint64_t> ticket_ = 0;
  std::atomic<std::uint64_t> allowed_ = 0;
  std::atomic<bool> failed_ = false;
  std::array<Count, kWindow> moved_{};
};

// Whether the kernel can say that a page is out of reach without raising a signal. That needs Linux 5.14.
bool can_map_first();

}  // namespace cupool
