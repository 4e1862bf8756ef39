// Preloaded after cupool, this removes its barrier, to show that the stress test can fail.
#include <cuda.h>

CUresult cuCtxRecordEvent(CUcontext /*context*/, CUevent /*event*/) { return CUDA_SUCCESS; }
