// Lets threads go on in the order in which they came. It is no lock: a thread waits only so long.
#pragma once

#include <atomic>

#include "pool/clock.h"
#include "pool/spin_lock.h"

namespace cupool {

struct Turns {
  std::atomic<std::uint64_t> taken = 0;
  std::atomic<std::uint64_t> ended = 0;
};

class Turn {
 public:
  Turn(Turns& turns, Nanoseconds give_up) : turns_(turns), number_(turns.taken++) {
    for (Backoff backoff; turns.ended.load() < number_ && monotonic_now() < give_up;) backoff.wait();
  }
  ~Turn() {
    for (std::uint64_t ended = turns_.ended; ended <= number_;)
      turns_.ended.compare_exchange_weak(ended, number_ + 1);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Turns& turns_;
  const std::uint64_t number_;
};

}  // namespace cupool
