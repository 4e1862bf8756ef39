// A non-blocking stream of cupool's own, for work that must wait for none of the program's.
#pragma once

#include <atomic>
#include <mutex>

#include "pool/base/address.h"
#include "shim/sync/context.h"

namespace cupool {

// A memset of this size needs no room among the running kernels. A larger one waits for those that fill the
// GPU.
inline constexpr Bytes kMemsetBesideKernels = 4 * kKiB;

class PrivateStream {
 public:
  explicit PrivateStream(Context& context) : context_(context) {}

  // Makes the stream at its first use.
  CUresult get(CUstream& stream);
  // The context must be current.
  CUresult queue_zeros(Range range);
  // Whether the zeros that were queued before the call have been written by then. It polls, since a
  // synchronization has no deadline and would empty the program's memory pools.
  bool finishes_clears_by(Nanoseconds deadline);
  // By this time the clears have finished, unless they wait for a kernel or for another process.
  [[nodiscard]] Nanoseconds clears_are_due() const { return due_; }
  // The context lives on.
  void destroy();
  // The context has died.
  void forget();

 private:
  Context& context_;
  std::mutex making_;
  std::atomic<CUstream> stream_ = nullptr;
  std::atomic<Nanoseconds> due_ = 0;
  // Each counts clears.
  std::atomic<std::uint64_t> queued_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
};

}  // namespace cupool
