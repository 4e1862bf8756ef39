// What all sources of the driver's memory share. A source knows the driver's calls that get and free its kind
// of memory; shim/release decides when a free is safe.
#pragma once

#include "pool/allocator/segment_source.h"
#include "shim/base/worker.h"
#include "shim/sync/context.h"

namespace cupool {

class DriverSource : public SegmentSource {
 public:
  // The address map gives `owner` for this source's segments.
  DriverSource(Context& context, void* owner) : context_(context), owner_(owner) {}

  Acquired acquire(Bytes size, SegmentKind kind) final;
  void forget(Range range) final;

  // The driver's own free. The context must be current.
  virtual CUresult free_to_driver(Range range) = 0;
  // Does the part of those frees that needs no call of the driver. With `may_defer`, it may leave that to a
  // call of the second.
  virtual void finish_frees(bool /*may_defer*/) {}
  virtual void finish_deferred_frees() {}
  // `worker` calls the second whenever it is woken.
  static void set_finisher(Worker& worker) { finisher = &worker; }
  // This much has gone back by stream-ordered frees.
  virtual void note_queued_frees(Bytes /*bytes*/) {}
  // The context has died.
  virtual void forget_context() {}

  [[nodiscard]] bool has_had_a_segment() const { return has_had_a_segment_.load(); }
  // Whether any block exists that the address map does not show.
  static bool any_direct_blocks() { return direct_blocks.load(); }
  static void note_direct_block() {
    if (!direct_blocks.load()) direct_blocks = true;
  }

 protected:
  static void wake_finisher() {
    if (Worker* worker = finisher.load()) worker->wake();
  }
  [[nodiscard]] Context& context() const { return context_; }
  virtual CUresult allocate_from_driver(Address* base, Bytes size, SegmentKind kind) = 0;
  // Whether the program knows the memory by no address but this, so that the address map finds it.
  virtual bool has_one_address(Address /*base*/) { return true; }

 private:
  static inline constinit std::atomic<bool> direct_blocks = false;
  static inline constinit std::atomic<Worker*> finisher = nullptr;

  Context& context_;
  void* const owner_;
  std::atomic<bool> has_had_a_segment_ = false;
};

}  // namespace cupool
