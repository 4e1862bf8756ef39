// The same user's other cupool processes on a card. They share its allowance, and can be asked for memory.
#pragma once

#include "config/settings.h"
#include "pool/base/clock.h"

namespace cupool {

// What a process asks its neighbours to give back.
enum class Asking : std::uint8_t {
  everything,   // A call has run out of memory.
  uncountable,  // The program is reading the free memory, so caches that cannot be counted have to go.
};

class Neighbours {
 public:
  Neighbours() = default;
  Neighbours(const Neighbours&) = delete;
  Neighbours& operator=(const Neighbours&) = delete;
  virtual ~Neighbours() = default;

  struct Claims {
    unsigned processes = 0;
    Bytes bytes = 0;
  };
  // Shows this process's claim on the allowance, and only then adds up the neighbours'. Of two processes that
  // claim at once, at least one therefore sees the other's claim.
  virtual Claims show_claim(Bytes bytes) = 0;
  // What they could give back at once and can count.
  virtual Bytes releasable() = 0;
  // Says whether more memory may be free. All rounds for one call have the same deadline.
  virtual bool ask(Asking asking, Nanoseconds deadline) = 0;
};

}  // namespace cupool
