// Decides when segments may go back through the driver's own free. See IdleGpu for why that needs care.
#pragma once

#include "pool/reclaim/cache.h"
#include "shim/release/idle_gpu.h"

namespace cupool {

class RealFrees {
 public:
  // `migrates` is for managed memory, which every context can reach.
  RealFrees(Context& context, bool migrates) : context_(context), migrates_(migrates) {}

  // False if the urgency rules out a real free for now. It may hold launches until end().
  bool allow(Urgency urgency);
  // Whether the GPU is still known to be idle, and no launch is being kept waiting.
  [[nodiscard]] bool another_is_harmless() const { return holds_launches() && !ClosedGate::holds_anyone(); }
  [[nodiscard]] bool holds_launches() const { return idle_ && *idle_; }
  void end() { idle_.reset(); }

 private:
  void wait_for_idle_gpu();

  Context& context_;
  const bool migrates_;
  std::optional<IdleGpu> idle_;
  Nanoseconds next_quiet_attempt_ = 0;
};

}  // namespace cupool
