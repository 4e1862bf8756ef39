// Driver state of the calling thread that cupool changes for the length of a scope.
#pragma once

#include <utility>

#include "shim/interpose/driver.h"

namespace cupool {

class CurrentContext {
 public:
  explicit CurrentContext(CUcontext context) {
    CUcontext before = nullptr;
    if (driver::cuCtxGetCurrent(&before) == CUDA_SUCCESS && before == context && context != nullptr) return;
    result_ = driver::cuCtxPushCurrent_v2(context);
    pushed_ = result_ == CUDA_SUCCESS;
    if (pushed_) outer_ = std::exchange(innermost, context);
  }
  ~CurrentContext() {
    if (!pushed_) return;
    innermost = outer_;
    CUcontext popped = nullptr;
    driver::cuCtxPopCurrent_v2(&popped);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;

  explicit operator bool() const { return result_ == CUDA_SUCCESS; }
  // The context that cupool, and not the program, has made current on this thread, or null.
  static CUcontext pushed_by_cupool() { return innermost; }
  // Makes a call in the context, unless it could not be made current.
  template <typename Function, typename... Args>
  CUresult call(Function function, Args... args) const {
    return result_ == CUDA_SUCCESS ? function(args...) : result_;
  }

 private:
  static inline constinit thread_local CUcontext innermost = nullptr;

  CUcontext outer_ = nullptr;
  CUresult result_ = CUDA_SUCCESS;
  bool pushed_ = false;
};

// Keeps the calls that cupool makes on its own from invalidating anyone's graph capture.
class RelaxedCapture {
 public:
  RelaxedCapture() : exchanged_(driver::cuThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS) {}
  ~RelaxedCapture() {
    if (exchanged_) driver::cuThreadExchangeStreamCaptureMode(&mode_);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool exchanged_;
};

// What the driver would say to an allocation or a free on this thread now. Freeing null makes all the same
// checks (a kernel fault, a reset, a stream callback, a graph capture) for about 30 ns.
inline CUresult driver_verdict() { return driver::cuMemFree_v2(0); }

}  // namespace cupool
