// Gives a pool's segments back to the driver, by queued frees where it can and by real ones where it must.
//
// Releases come in runs. A run that is not urgent is short, so that no call waits long for it.
#pragma once

#include <vector>

#include "config/memory_kinds.h"
#include "pool/reclaim/segment_sink.h"
#include "shim/base/no_cancellation.h"
#include "shim/interpose/scopes.h"
#include "shim/release/queued_frees.h"
#include "shim/release/real_frees.h"
#include "shim/sources/driver_source.h"

namespace cupool {

class DriverSink final : public SegmentSink {
 public:
  DriverSink(Context& context, const KindTraits& traits, DriverSource& source, ClearQueue& clears)
      : context_(context),
        traits_(traits),
        source_(source),
        clears_(clears),
        queued_(context, clears),
        real_(context, traits.migrates) {}

  bool begin_releases(Urgency urgency) override;
  Released release(Range range) override;
  Bytes end_releases() override;
  [[nodiscard]] Bytes held_up() const override { return queued_.bytes() + refused_bytes_.load(); }
  void finish_deferred_work() override { source_.finish_deferred_frees(); }
  [[nodiscard]] bool release_waits() const override {
    return traits_.host_visible || !queued_.are_supported();
  }
  // The context has died. Gives the bytes that were held up.
  Bytes forget_context();

 private:
  struct Run {
    Run(Context& context, Urgency its_urgency)
        : use(context, its_urgency == Urgency::now), urgency(its_urgency) {}

    NoCancellation uncancelled;
    Context::Use use;
    RelaxedCapture relaxed;
    std::optional<CurrentContext> current;
    Urgency urgency;
    Nanoseconds began_at = monotonic_now();
    bool queues = false;
    WorkOfARun queued_work{urgency};
    Bytes returned = 0;
  };

  bool take_turn(Urgency urgency);
  bool prepare(Run& run);
  void collect_queued(Run& run);
  [[nodiscard]] static bool has_time_left(const Run& run);
  bool keep_for_later(Range range);
  void release_refused();

  Context& context_;
  const KindTraits& traits_;
  DriverSource& source_;
  ClearQueue& clears_;
  std::atomic<unsigned> waiting_for_turn_ = 0;
  SpinLock turn_;  // Held for a run, and guards what follows.
  std::optional<Run> run_;
  QueuedFrees queued_;
  RealFrees real_;
  // Segments that the driver would not queue, at a time when a real free was not safe.
  std::vector<Range> refused_;
  std::atomic<Bytes> refused_bytes_ = 0;
};

}  // namespace cupool
