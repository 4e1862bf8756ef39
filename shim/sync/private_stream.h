// A non-blocking stream of cupool's own, for work that must wait for none of the program's.
#pragma once

#include <atomic>

#include "pool/base/address.h"
#include "pool/base/held_locks.h"
#include "shim/sync/context.h"

namespace cupool {

class PrivateStream {
 public:
  explicit PrivateStream(Context& context) : context_(context) {}

  // Makes the stream at its first use.
  CUresult get(CUstream& stream);
  [[nodiscard]] bool exists() const { return stream_ != nullptr; }
  // These three need the context to be current.
  void prepare_uploads();
  CUresult queue_zeros(Range range);
  // For device memory that an allocation waits for. A memset shares its hardware queue with kernels, needs
  // room among them, and waits for its process's time slice. This uploads the zeros, and so waits only for
  // other uploads.
  CUresult queue_zeros_beside_kernels(Range range);
  // Whether the zeros that were queued before the call have been written by then. It polls, since a
  // synchronization has no deadline and would empty the program's memory pools.
  bool finishes_clears_by(Nanoseconds deadline);
  // What cuStreamQuery says once all work on the stream has finished, or else after that time.
  CUresult query(std::chrono::nanoseconds patience = {});
  // By this time the clears have finished, unless they wait for a kernel or for another process.
  [[nodiscard]] Nanoseconds clears_are_due() const { return due_; }
  // The clears queued so far may be behind a kernel that waits for the host.
  void note_maybe_stuck() { maybe_stuck_ = queued_.load(); }
  // Waits without limit, unless the stream holds such clears. False if those miss the deadline.
  bool synchronize(Nanoseconds deadline_if_stuck);
  // The context lives on.
  void destroy();
  // The context has died.
  void forget();

 private:
  CUresult count_clear(CUresult result, Bytes bytes);
  bool upload_zeros(Range range);

  Context& context_;
  Mutex making_;
  std::atomic<CUstream> stream_ = nullptr;
  std::atomic<Nanoseconds> due_ = 0;
  // Each counts clears.
  std::atomic<std::uint64_t> maybe_stuck_ = 0;
  std::atomic<std::uint64_t> awaited_in_vain_ = 0;
  std::atomic<std::uint64_t> queued_ = 0;
  std::atomic<std::uint64_t> finished_ = 0;
};

// Where one pool's clears and stream-ordered releases go.
struct ClearQueue {
  explicit ClearQueue(Context& context) : stream(context) {}

  PrivateStream stream;
  // Held from choosing the ranges until their clears are queued, so that no release comes in between.
  Mutex mutex;
};

}  // namespace cupool
