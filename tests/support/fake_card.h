// Several processes' claims on one card's allowance, without the shared memory.
#pragma once

#include <deque>

#include "pool/reclaim/broker.h"

namespace cupool {

class FakeCard {
 public:
  class Process final : public Neighbours {
   public:
    explicit Process(FakeCard& card) : card_(card) {}

    Claims show_claim(Bytes bytes) override {
      claim_ = bytes;
      Claims claims;
      for (const Process& other : card_.processes_) {
        if (&other != this && other.broker != nullptr)
          claims = {claims.processes + 1, claims.bytes + other.claim_};
      }
      return claims;
    }
    Bytes releasable() override {
      return sum_over_others([](Broker& other) { return other.releasable(); });
    }
    bool ask(Asking asking, Nanoseconds /*deadline*/) override {
      ++times_asking;
      return sum_over_others([&](Broker& other) { return other.answer(asking, card_.now); }) != 0;
    }

    Broker* broker = nullptr;  // Null until the process has started.
    int times_asking = 0;

   private:
    template <typename Figure>
    Bytes sum_over_others(Figure figure) {
      Bytes sum = 0;
      for (const Process& other : card_.processes_)
        sum += &other != this && other.broker != nullptr ? figure(*other.broker) : 0;
      return sum;
    }

    FakeCard& card_;
    std::atomic<Bytes> claim_ = 0;
  };

  Process& add() { return processes_.emplace_back(*this); }

  Nanoseconds now = 0;

 private:
  std::deque<Process> processes_;
};

}  // namespace cupool
