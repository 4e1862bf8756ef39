// The same user's other cupool processes on one card, as the board shows them.
#pragma once

#include "pool/cache/budget.h"
#include "pool/reclaim/neighbours.h"
#include "shim/base/board.h"

namespace cupool {

class OtherProcesses final : public Neighbours {
 public:
  explicit OtherProcesses(Card card) : card_(card) {}

  Claims show_claim(Bytes bytes) override;
  Bytes releasable() override;
  bool ask(Asking asking, Nanoseconds deadline) override;

  // From now on, the neighbours can read how much the budget's caches could give back.
  void show(Notice::Part part, Budget& budget);
  // Call before the process leaves the board, after which its seat may be another's.
  void withdraw();

 private:
  void show_budgets_on(Notice* notice);

  const Card card_;
  std::array<std::atomic<Budget*>, Notice::kParts> budgets_{};
  std::atomic<bool> withdrawn_ = false;
};

}  // namespace cupool
