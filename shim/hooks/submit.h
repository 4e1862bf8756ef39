#pragma once

#include <type_traits>
#include "shim/serve/retry.h"
#include "shim/sync/submission_gate.h"

namespace cupool {

// The stream that a call names, or the default one. Null for a call that names contexts instead.
template <typename Function, typename... Args>
CUstream stream_of(Function next, Args... args) {
  CUstream named = nullptr;
  [[maybe_unused]] const auto look_at = [&]<typename Arg>([[maybe_unused]] Arg argument) {
    if constexpr (std::is_same_v<Arg, CUstream>) named = argument;
    if constexpr (std::is_same_v<Arg, const CUlaunchConfig*>)
      named = argument != nullptr ? argument->hStream : nullptr;
  };
  (look_at(args), ...);
  constexpr bool kNamesContexts =
      (... || (std::is_same_v<Args, CUcontext> || std::is_same_v<Args, CUgreenCtx> ||
               std::is_same_v<Args, CUDA_LAUNCH_PARAMS*>));
  return kNamesContexts ? nullptr : next.explicit_stream(named);
}

// Makes a call that queues work.
template <typename Function, typename... Args>
CUresult submit_once(Function next, Args... args) {
  const Submission submission(destination_of(stream_of(next, args...)));
  return next(args...);
}

// The same, and again if a cache held memory that it lacked. That may wait for the GPU.
template <typename Function, typename... Args>
[[gnu::flatten]] CUresult submit(Function next, Args... args) {
  return retry([&] { return submit_once(next, args...); });
}

}  // namespace cupool
