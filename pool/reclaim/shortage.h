// The one sequence for running out of memory. docs/architecture/pool.md has its steps in words.
#pragma once

#include "pool/reclaim/broker.h"

namespace cupool {

// A call that has been refused. As it stands, it suits a driver call whose need is unknown.
class Refusal {
 public:
  // How far an allocation may go to be served from what its pool holds already.
  enum class Resort : std::uint8_t { free_block, cleared_block, any_place };

  Refusal() = default;
  Refusal(const Refusal&) = delete;
  Refusal& operator=(const Refusal&) = delete;
  virtual ~Refusal() = default;

  // How much has to go back for it to succeed.
  virtual Bytes lacking() { return kUnlimited; }
  // True if it needs nothing more from the caches.
  virtual bool make_do(Resort /*resort*/) { return false; }
  // False if it was a limit of this process's that refused.
  [[nodiscard]] virtual bool neighbours_could_help() const { return true; }
  // A refusal takes the driver over a millisecond, so it is asked again only if its answer may have changed.
  virtual bool sees_more_room() { return true; }
};

class Shortage {
 public:
  // `returns_before` is Broker::returns_so_far() from before the call was first made. Other threads can take
  // what comes free, so the process's own caches are tried up to `most_rounds` times.
  Shortage(Broker& broker, std::uint64_t returns_before, int most_rounds)
      : broker_(broker), returns_seen_(returns_before), most_rounds_(most_rounds) {
    ++broker_.shortages_;
  }
  ~Shortage() { --broker_.shortages_; }
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;

  // Takes steps until one helps, the cheapest first. False once none does, and the call has to fail.
  bool relieve(Refusal& call);

 private:
  bool use_own_caches(Refusal& call);
  bool ask_neighbours(Refusal& call);

  Broker& broker_;
  std::uint64_t returns_seen_;
  const int most_rounds_;
  int rounds_ = 0;
  int times_asked_ = 0;
  Nanoseconds stop_asking_at_ = 0;
};

}  // namespace cupool
