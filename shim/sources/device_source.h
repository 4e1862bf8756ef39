// Device segments, from cuMemAlloc.
#pragma once

#include "shim/sources/driver_source.h"
#include "shim/sync/private_stream.h"

namespace cupool {

class DeviceSource final : public DriverSource {
 public:
  // `release_stream` is the one that the segments will go back on.
  DeviceSource(Context& context, void* owner, PrivateStream& release_stream)
      : DriverSource(context, owner), release_stream_(release_stream) {}

  Bytes available(Bytes wanted) override;
  CUresult free_to_driver(Range range) override;
  void note_queued_frees(Bytes bytes) override { note_change(0, bytes); }
  void forget_context() override { free_bytes_good_until_ = 0; }

 private:
  CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) override;
  void note_change(Bytes taken, Bytes returned);

  PrivateStream& release_stream_;
  // The driver's last figure, corrected for this source's own doings since.
  std::atomic<Bytes> free_bytes_ = 0;
  std::atomic<Nanoseconds> free_bytes_good_until_ = 0;
};

}  // namespace cupool
