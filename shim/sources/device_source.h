// Device segments. They go back by a stream-ordered free on a private stream, which waits for no kernel and
// holds up no thread.
#pragma once

#include <mutex>

#include "shim/sources/driver_source.h"
#include "shim/sources/other_caches.h"

namespace cupool {

class DeviceSource final : public DriverSource {
 public:
  DeviceSource(Context& context, void* owner, OtherCaches& other_caches)
      : DriverSource(context, owner), other_caches_(other_caches), fill_stream_(context) {}

  Bytes available(Bytes wanted) override;
  Bytes empty_other_caches(Urgency urgency) override;
  bool ask_neighbours(Nanoseconds deadline) override;
  [[nodiscard]] bool release_waits() const override {
    return !context().device().has_stream_ordered_frees || queueing_refused_.load(std::memory_order_relaxed);
  }
  CUresult fill(Address address, Bytes bytes, unsigned char value, CUstream stream) override;
  Cleared clear(Range range) override { return queue_clear(range); }
  [[nodiscard]] std::chrono::nanoseconds cost_of_a_miss(Bytes bytes) const override {
    return context().device().time_to_replace(bytes);
  }
  Bytes forget_context() override;

 private:
  CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) override;
  CUresult free_to_driver(Range range) override;
  bool queue_release(Range range) override;
  [[nodiscard]] Bytes queued() const override { return held_up_.load(); }
  Bytes finish_queued_releases(bool urgent) override;

  void note_change(Bytes taken, Bytes returned);

  OtherCaches& other_caches_;
  PrivateStream fill_stream_;  // A fill must not queue behind clears and releases.
  std::atomic<Bytes> held_up_ = 0;
  std::atomic<bool> queueing_refused_ = false;
  // The driver's last figure, corrected for this source's own doings since.
  std::atomic<Bytes> free_bytes_ = 0;
  std::atomic<Nanoseconds> free_bytes_good_until_ = 0;
};

}  // namespace cupool
