// A way to clear a pool's dirty blocks. It finishes their batches in the pool.
#pragma once

#include <cstdint>

#include "config/settings.h"

namespace cupool {

// What an allocation would have to do if it got no cleared block.
enum class Otherwise : std::uint8_t { grow, pass_the_bound, fail };

class Cleaner {
 public:
  Cleaner() = default;
  Cleaner(const Cleaner&) = delete;
  Cleaner& operator=(const Cleaner&) = delete;
  virtual ~Cleaner() = default;

  // Clears memory that could serve the request, where that is the cheaper way. True if some became free.
  virtual bool clear_for(Bytes bytes, Otherwise otherwise) = 0;
  // While it is, a freed block would not come back, so large blocks are left to the driver.
  [[nodiscard]] virtual bool is_paused() const { return false; }
};

}  // namespace cupool
