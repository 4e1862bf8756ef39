// Clears the free memory of one of the driver's pools.
//
// A free range of a pool cannot be named, so the scrubber allocates all that is free as one block, clears
// that and frees it. The pool's own figures show whether the block has covered everything. It takes no lock.
#pragma once

#include <array>
#include <optional>

#include "shim/sync/private_stream.h"

namespace cupool {

// The driver gives a pool's memory back in pieces of this size, and keeps a smaller rest itself.
inline constexpr Bytes kPoolPiece = 32 * kMiB;

// 0 if the driver will not say.
Bytes figure_of(CUmemoryPool pool, CUmemPool_attribute attribute);

class PoolScrubber {
 public:
  // How the pool's memory is cleared, which a higher layer knows.
  struct Wiper {
    bool (*may_reuse)();
    // Writes zeros over a block that was allocated on that stream, and waits a while for them. False
    // if it cannot do so now.
    bool (*wipe)(Context& context, PrivateStream& stream, Range block);
  };

  // After false, the caller has to empty the pool. The context must be current. `kept` is how much of the
  // free memory the driver would have released.
  bool scrub(Context& context, CUmemoryPool pool, Bytes kept, const Wiper& wiper);

  // A clear that outlasts the wait for it keeps its block, so that the program cannot get that memory. This
  // frees it if the clear has finished. With `regardless` it waits a while and then frees it anyway, and the
  // pool reuses it in stream order.
  void let_go(CUmemoryPool pool, bool regardless);
  [[nodiscard]] Bytes bytes_held() const { return block_.size; }
  // Call before the context may die.
  void close(CUmemoryPool pool);

  // Takes the scrubber's own blocks out of a figure that the program has read.
  [[nodiscard]] Bytes as_bare(CUmemPool_attribute attribute, Bytes value) const;
  // The program has reset that high-water mark.
  void forget_mark(CUmemPool_attribute attribute);

 private:
  struct Mark {
    CUmemPool_attribute attribute;
    Bytes highest = 0;  // Before the last scrub.
  };

  void save_marks(CUmemoryPool pool);
  void wipe();
  bool is_busy(std::chrono::nanoseconds patience = {});
  // Without `keeps_memory`, the pool is emptied too.
  void free_block(CUmemoryPool pool, bool keeps_memory);

  const Wiper* wiper_ = nullptr;
  Context* context_ = nullptr;
  std::optional<PrivateStream> stream_;
  Range block_;
  bool is_wiped_ = false;
  std::array<Mark, 2> marks_{{{CU_MEMPOOL_ATTR_USED_MEM_HIGH}, {CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH}}};
};

}  // namespace cupool
