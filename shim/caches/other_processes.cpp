#include "shim/caches/other_processes.h"

namespace cupool {

Neighbours::Claims OtherProcesses::show_claim(Bytes bytes) {
  Notice* own = withdrawn_ ? nullptr : own_notice(card_);
  if (own != nullptr) own->claim = bytes;
  // The seat changes if the board is replaced.
  show_budgets_on(own);
  Claims claims;
  for_each_neighbour(card_, [&](const Notice& notice) {
    ++claims.processes;
    claims.bytes += notice.claim;
  });
  return claims;
}

Bytes OtherProcesses::releasable() {
  Bytes bytes = 0;
  for_each_neighbour(card_, [&](const Notice& notice) {
    const Bytes cached = notice.releasable[Notice::kDevice];
    if (cached != 0 && may_answer(notice)) bytes += cached;
  });
  return bytes;
}

bool OtherProcesses::ask(Asking asking, Nanoseconds deadline) {
  return ask_neighbours_on(card_, asking, deadline);
}

void OtherProcesses::show(Notice::Part part, Budget& budget) { budgets_.at(part) = &budget; }

void OtherProcesses::withdraw() {
  withdrawn_ = true;
  show_budgets_on(nullptr);
}

void OtherProcesses::show_budgets_on(Notice* notice) {
  for (std::size_t part = 0; part < budgets_.size(); ++part) {
    if (Budget* budget = budgets_.at(part))
      budget->show_releasable_at(notice != nullptr ? &notice->releasable.at(part) : nullptr);
  }
}

}  // namespace cupool
