// Makes a driver call again if it lacked memory that a cache held.
#pragma once

#include <optional>

#include "pool/reclaim/shortage.h"
#include "shim/interpose/cuda_api.h"

namespace cupool {

// Where a call needs memory. By default that is the current context's device.
struct NeededAt {
  std::optional<CUdevice> device;
  bool on_host = false;
};

// One driver call, and what has been tried for it since it failed.
class Retries {
 public:
  explicit Retries(NeededAt place) : place_(place) {}

  // Says whether the call is worth making again.
  [[gnu::cold, gnu::noinline]] bool relieve(CUresult failure);

 private:
  [[nodiscard]] Broker* find_broker() const;

  const NeededAt place_;
  const std::uint64_t returns_before_ = Broker::returns_so_far();
  std::optional<Shortage> shortage_;
  bool has_tried_other_cards_ = false;
};

template <typename Function, typename... Args>
[[gnu::always_inline]] inline CUresult retry_for(NeededAt place, Function call, Args... args) {
  for (Retries retries(place);;) {
    const CUresult result = call(args...);
    if (result == CUDA_SUCCESS || !retries.relieve(result)) return result;
  }
}

template <typename Function, typename... Args>
[[gnu::always_inline]] inline CUresult retry(Function call, Args... args) {
  return retry_for({}, call, args...);
}

}  // namespace cupool
