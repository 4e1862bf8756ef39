// Whether more than one thread has the driver allocate or free blocks under 2 MiB. Only then can a block
// arrive in one of the driver's pages while another is leaving it.
#pragma once

#include <pthread.h>

#include <atomic>

#include "pool/heap/block.h"

namespace cupool {

class DirectThreads {
 public:
  // Call before the driver's allocation or free.
  static void note(Bytes size) {
    if (size >= kPage || several()) return;
    pthread_t known{};
    if (!first.compare_exchange_strong(known, pthread_self()) && known != pthread_self()) more = true;
  }
  static bool several() { return more.load(); }

 private:
  static inline constinit std::atomic<pthread_t> first{};
  static inline constinit std::atomic<bool> more = false;
};

}  // namespace cupool
