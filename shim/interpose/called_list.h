// The driver functions that cupool calls and does not hook, in the form of hook_list.h.
#pragma once

// clang-format off
#define CUPOOL_UNHOOKED(X) \
  X(cuArray3DGetDescriptor_v2, CUPOOL_AS(cuArray3DGetDescriptor_v2), 2, none) \
  X(cuCtxGetCurrent, CUPOOL_AS(cuCtxGetCurrent), 1, none) \
  X(cuCtxGetDevice, CUPOOL_AS(cuCtxGetDevice), 1, none) \
  X(cuCtxGetId, CUPOOL_AS(cuCtxGetId), 2, none) \
  X(cuCtxGetApiVersion, CUPOOL_AS(cuCtxGetApiVersion), 2, none) \
  X(cuCtxGetFlags, CUPOOL_AS(cuCtxGetFlags), 1, none) \
  X(cuCtxPushCurrent_v2, CUPOOL_AS(cuCtxPushCurrent_v2), 1, none) \
  X(cuCtxPopCurrent_v2, CUPOOL_AS(cuCtxPopCurrent_v2), 1, none) \
  X(cuDeviceGetCount, CUPOOL_AS(cuDeviceGetCount), 1, none) \
  X(cuDeviceGetAttribute, CUPOOL_AS(cuDeviceGetAttribute), 3, none) \
  X(cuDeviceTotalMem_v2, CUPOOL_AS(cuDeviceTotalMem_v2), 2, none) \
  X(cuDeviceGetUuid_v2, CUPOOL_AS(cuDeviceGetUuid_v2), 2, none) \
  X(cuDriverGetVersion, CUPOOL_AS(cuDriverGetVersion), 1, none) \
  X(cuEventDestroy_v2, CUPOOL_AS(cuEventDestroy_v2), 1, none) \
  X(cuStreamQuery, CUPOOL_AS(cuStreamQuery), 1, none) \
  X(cuDeviceGetMemPool, CUPOOL_AS(cuDeviceGetMemPool), 2, none) \
  X(cuDeviceGetDefaultMemPool, CUPOOL_AS(cuDeviceGetDefaultMemPool), 2, none) \
  X(cuMemPoolTrimTo, CUPOOL_AS(cuMemPoolTrimTo), 2, none) \
  X(cuEventQuery, CUPOOL_AS(cuEventQuery), 1, none) \
  X(cuFuncGetParamInfo, CUPOOL_AS(cuFuncGetParamInfo), 4, none) \
  X(cuKernelGetParamInfo, CUPOOL_AS(cuKernelGetParamInfo), 4, none) \
  X(cuStreamGetCtx, CUPOOL_AS(cuStreamGetCtx), 2, none) \
  X(cuStreamGetCtx_v2, CUPOOL_AS(cuStreamGetCtx_v2), 3, none) \
  X(cuStreamGetId, CUPOOL_AS(cuStreamGetId), 2, none) \
  X(cuStreamIsCapturing, CUPOOL_AS(cuStreamIsCapturing), 2, none) \
  X(cuThreadExchangeStreamCaptureMode, CUPOOL_AS(cuThreadExchangeStreamCaptureMode), 1, none)
// clang-format on
