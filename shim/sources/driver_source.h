// What all sources of the driver's memory share: the address map, and when a real free is safe.
//
// A real free waits for the GPU and blocks other threads meanwhile. So it is made inside the program's own
// free, which does the same bare, or with the GPU idle and launches held at the gate.
#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "pool/allocator/segment_source.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/pages.h"
#include "shim/interpose/scopes.h"
#include "shim/sync/context.h"
#include "shim/sync/private_stream.h"
#include "shim/sync/submission_gate.h"

namespace cupool {

enum class Cleared : std::uint8_t {
  at_once,
  queued,     // On the source's stream.
  not_at_all  // Its segment cannot be used again.
};

class DriverSource : public SegmentSource {
 public:
  // The address map gives `owner` for this source's segments.
  DriverSource(Context& context, void* owner) : context_(context), owner_(owner), stream_(context) {}

  Acquired acquire(Bytes size, SegmentKind kind) final;
  bool begin_releases(Urgency urgency) final;
  Released release(Range range) final;
  Bytes end_releases() final;
  [[nodiscard]] Bytes held_up() const final { return queued() + refused_bytes_.load(); }
  void forget(Range range) final;

  // Whether a release has to be a real free.
  [[nodiscard]] virtual bool release_waits() const { return true; }
  // Whether contexts that are not peers can reach the memory. Only a real free knows which to wait for then.
  [[nodiscard]] virtual bool other_contexts_may_use_it() const { return false; }
  virtual CUresult wait_through_real_free() { return CUDA_SUCCESS; }
  // Called from time to time on cupool's own thread, to notice what changes without a call.
  virtual void look_around() {}
  // `stream` is null for a block that must be ready when the call returns. By default the host writes it.
  virtual CUresult fill(Address address, Bytes bytes, unsigned char value, CUstream stream);

  // Makes a range that no one uses as good as new. The context must be current.
  virtual Cleared clear(Range range) = 0;
  // About what it costs to get a block of this size from the driver instead.
  [[nodiscard]] virtual std::chrono::nanoseconds cost_of_a_miss(Bytes bytes) const = 0;
  // Held from choosing the ranges until their clears are queued, so that no release comes in between.
  std::mutex& clearing_mutex() { return clearing_mutex_; }
  // For queued clears and releases.
  PrivateStream& stream() { return stream_; }
  [[nodiscard]] bool has_had_a_segment() const { return has_had_a_segment_.load(); }
  // For a part of a segment that is never used again: a forked child does not get it.
  virtual void leave_out_of_forks(Range /*unused*/) {}
  // The context has died. Gives the bytes that were held up.
  virtual Bytes forget_context();

  // Whether any block exists that the address map does not show.
  static bool any_direct_blocks() { return direct_blocks.load(); }
  static void note_direct_block() {
    if (!direct_blocks.load()) direct_blocks = true;
  }
  // Changes whenever the driver has got memory back from any source.
  static std::uint64_t returns_so_far() { return returns.load(); }
  static void note_return() { ++returns; }

 protected:
  [[nodiscard]] Context& context() const { return context_; }
  Cleared queue_clear(Range range) {
    return stream_.queue_zeros(range) == CUDA_SUCCESS ? Cleared::queued : Cleared::not_at_all;
  }
  virtual CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) = 0;
  virtual CUresult free_to_driver(Range range) = 0;
  // Whether the program knows the memory by no address but this, so that the address map finds it.
  virtual bool has_one_address(Address /*base*/) { return true; }

  // A source whose release does not wait has these. They are called in a run, with the context current.
  virtual bool queue_release(Range /*range*/) { return false; }
  [[nodiscard]] virtual Bytes queued() const { return 0; }
  // Gives the bytes that have got back. Unless it is urgent, it leaves the rest held up.
  virtual Bytes finish_queued_releases(bool /*urgent*/) { return 0; }

 private:
  struct Run {
    Run(Context& context, Urgency its_urgency)
        : use(context, its_urgency == Urgency::now), urgency(its_urgency) {}

    NoCancellation uncancelled;
    Context::Use use;
    RelaxedCapture relaxed;
    std::optional<CurrentContext> current;
    std::optional<ClosedGate> gate;
    Urgency urgency;
    bool queues = false;
    Bytes returned = 0;
  };

  bool take_turn(Urgency urgency);
  bool prepare(Run& run);
  // False if the urgency rules out a real free for now.
  bool allow_real_free(Run& run);
  bool keep_for_later(Range range);
  void release_refused();
  bool close_gate_on_idle_gpu(Run& run, std::chrono::nanoseconds patience);
  void wait_for_idle_gpu(Run& run);

  static inline constinit std::atomic<bool> direct_blocks = false;
  static inline constinit std::atomic<std::uint64_t> returns = 0;

  Context& context_;
  void* const owner_;
  PrivateStream stream_;
  std::mutex clearing_mutex_;
  std::atomic<bool> has_had_a_segment_ = false;
  SpinLock turn_;  // Held for a run, and guards what follows.
  std::optional<Run> run_;
  Nanoseconds next_quiet_attempt_ = 0;
  // Segments that the driver would not queue, at a time when a real free was not safe.
  std::vector<Range> refused_;
  std::atomic<Bytes> refused_bytes_ = 0;
};

}  // namespace cupool
