// The bound on one process's slack, on one card or on the host.
//
// Slack is memory that is held because of cupool and is not live. The bound has to hold whatever the program
// frees next, and free bytes beside a live block cannot go back. So a cache is charged its worst case: its
// empty segments, and the most that any order of frees could strand in the others.
//
// For example, a 32 MiB segment with a 2 MiB and a 30 MiB block in it has no slack, and is charged 30 MiB.
// The flaw is that a program with many shared segments gets a smaller cache than its real slack would allow.
#pragma once

#include <algorithm>
#include <atomic>

#include "config/settings.h"
#include "pool/base/raise_to.h"

namespace cupool {

// Adds to a sum that several threads share, unless that would take it over `most`.
inline bool add_within(std::atomic<Bytes>& sum, Bytes bytes, Bytes most) {
  Bytes before = sum.load();
  do {
    if (bytes > beyond(most, before)) return false;
  } while (!sum.compare_exchange_weak(before, before + bytes));
  return true;
}

class Allowance {
 public:
  // `whole` is the bound for all processes together.
  explicit Allowance(Bytes whole) : whole_(whole), within_reach_(whole), granted_(whole) {}

  [[nodiscard]] Bytes whole() const { return whole_; }
  // What the charge may be now.
  [[nodiscard]] Bytes granted() const { return granted_.load(); }
  // The most that the broker could have granted when it last looked.
  [[nodiscard]] Bytes within_reach() const { return within_reach_.load(std::memory_order_relaxed); }
  void grant(Bytes granted, Bytes within_reach) {
    granted_ = granted;
    within_reach_ = within_reach;
  }

  [[nodiscard]] Bytes charged() const { return charged_.load(); }
  bool charge(Bytes bytes) { return add_within(charged_, bytes, granted()); }
  void change_charge(Bytes before, Bytes after) {
    if (after != before) charged_ += after - before;
  }
  // By how much a further charge would pass what is granted.
  [[nodiscard]] Bytes excess(Bytes more = 0) const { return beyond(charged() + more, granted()); }

  // This much has been charged without asking, as by an allocation that would have failed otherwise.
  void note_overdraft(Bytes bytes) { overdraft_ += bytes; }
  [[nodiscard]] bool is_broken() const { return charged() > whole_ + overdraft_.load(); }

  // While another process is short of memory, no empty segment is kept.
  void suspend(bool suspended) { suspended_ = suspended; }
  [[nodiscard]] bool suspended() const { return suspended_.load(std::memory_order_relaxed); }

  // The slack itself, for the report.
  [[nodiscard]] Bytes slack() const { return slack_.load(); }
  [[nodiscard]] Bytes peak_slack() const { return peak_slack_.load(); }
  void change_slack(Bytes before, Bytes after) { slack_ += after - before; }
  // Call once a free has given back what it is going to. Until then the memory is the free's, as it is bare.
  void note_peak() { raise_to(peak_slack_, slack()); }

 private:
  const Bytes whole_;
  std::atomic<Bytes> within_reach_;
  std::atomic<Bytes> granted_;
  std::atomic<Bytes> charged_ = 0;
  std::atomic<Bytes> slack_ = 0;
  std::atomic<Bytes> peak_slack_ = 0;
  std::atomic<Bytes> overdraft_ = 0;
  std::atomic<bool> suspended_ = false;
};

}  // namespace cupool
