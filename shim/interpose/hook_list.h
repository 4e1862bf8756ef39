// The one list of hooks: X(symbol, type, number of arguments, handler in shim/hooks/).
// A symbol that is not here, such as a newer version of one that is, goes to the driver untouched.
#pragma once

// clang-format off
#define CUPOOL_AS(function) decltype(&::function)

// The driver's own look-up.
#define CUPOOL_RESOLVER_HOOKS(X) \
  X(cuGetProcAddress, PFN_cuGetProcAddress_v11030, 4, resolve) \
  X(cuGetProcAddress_v2, CUPOOL_AS(cuGetProcAddress_v2), 5, resolve)

// Allocation and free.
#define CUPOOL_MEMORY_HOOKS(X) \
  X(cuMemAlloc_v2, CUPOOL_AS(cuMemAlloc_v2), 2, mem_alloc) \
  X(cuMemAllocPitch_v2, CUPOOL_AS(cuMemAllocPitch_v2), 5, mem_alloc_pitch) \
  X(cuMemFree_v2, CUPOOL_AS(cuMemFree_v2), 1, mem_free) \
  X(cuMemAllocHost_v2, CUPOOL_AS(cuMemAllocHost_v2), 2, mem_alloc_host) \
  X(cuMemHostAlloc, CUPOOL_AS(cuMemHostAlloc), 3, mem_host_alloc) \
  X(cuMemFreeHost, CUPOOL_AS(cuMemFreeHost), 1, mem_free_host) \
  X(cuMemGetInfo_v2, CUPOOL_AS(cuMemGetInfo_v2), 2, mem_get_info)

// Stream-ordered memory, and the calls that order streams or show their progress.
#define CUPOOL_STREAM_HOOKS(X) \
  X(cuMemAllocAsync, CUPOOL_AS(cuMemAllocAsync), 3, mem_alloc_async) \
  X(cuMemAllocAsync_ptsz, CUPOOL_AS(cuMemAllocAsync), 3, mem_alloc_async) \
  X(cuMemAllocFromPoolAsync, CUPOOL_AS(cuMemAllocFromPoolAsync), 4, mem_alloc_from_pool_async) \
  X(cuMemAllocFromPoolAsync_ptsz, CUPOOL_AS(cuMemAllocFromPoolAsync), 4, mem_alloc_from_pool_async) \
  X(cuMemFreeAsync, CUPOOL_AS(cuMemFreeAsync), 2, mem_free_async) \
  X(cuMemFreeAsync_ptsz, CUPOOL_AS(cuMemFreeAsync), 2, mem_free_async) \
  X(cuMemPoolSetAccess, CUPOOL_AS(cuMemPoolSetAccess), 3, mem_pool_set_access) \
  X(cuEventRecord, CUPOOL_AS(cuEventRecord), 2, event_record) \
  X(cuEventRecord_ptsz, CUPOOL_AS(cuEventRecord), 2, event_record) \
  X(cuEventRecordWithFlags, CUPOOL_AS(cuEventRecordWithFlags), 3, event_record) \
  X(cuEventRecordWithFlags_ptsz, CUPOOL_AS(cuEventRecordWithFlags), 3, event_record) \
  X(cuStreamWaitEvent, CUPOOL_AS(cuStreamWaitEvent), 3, stream_wait_event) \
  X(cuStreamWaitEvent_ptsz, CUPOOL_AS(cuStreamWaitEvent), 3, stream_wait_event) \
  X(cuStreamSynchronize, CUPOOL_AS(cuStreamSynchronize), 1, then_poll) \
  X(cuStreamSynchronize_ptsz, CUPOOL_AS(cuStreamSynchronize), 1, then_poll) \
  X(cuEventSynchronize, CUPOOL_AS(cuEventSynchronize), 1, then_poll) \
  X(cuCtxSynchronize, CUPOOL_AS(cuCtxSynchronize), 0, then_poll) \
  X(cuCtxSynchronize_v2, CUPOOL_AS(cuCtxSynchronize_v2), 1, then_poll)

// Calls that describe a pointer or change how it behaves.
#define CUPOOL_POINTER_HOOKS(X) \
  X(cuMemGetAddressRange_v2, CUPOOL_AS(cuMemGetAddressRange_v2), 3, mem_get_address_range) \
  X(cuPointerGetAttribute, CUPOOL_AS(cuPointerGetAttribute), 3, pointer_get_attribute) \
  X(cuPointerGetAttributes, CUPOOL_AS(cuPointerGetAttributes), 4, pointer_get_attributes) \
  X(cuPointerSetAttribute, CUPOOL_AS(cuPointerSetAttribute), 3, pointer_set_attribute) \
  X(cuMemHostGetFlags, CUPOOL_AS(cuMemHostGetFlags), 2, mem_host_get_flags) \
  X(cuMemHostGetDevicePointer_v2, CUPOOL_AS(cuMemHostGetDevicePointer_v2), 3, mem_host_get_device_pointer) \
  X(cuMemHostRegister_v2, CUPOOL_AS(cuMemHostRegister_v2), 3, mem_host_register) \
  X(cuMemHostUnregister, CUPOOL_AS(cuMemHostUnregister), 1, mem_host_unregister)

// Calls that let another process or device reach a block.
#define CUPOOL_SHARING_HOOKS(X) \
  X(cuIpcGetMemHandle, CUPOOL_AS(cuIpcGetMemHandle), 2, ipc_get_mem_handle) \
  X(cuMemGetHandleForAddressRange, CUPOOL_AS(cuMemGetHandleForAddressRange), 5, mem_get_handle_for_address_range)

// The start and the ends of a graph capture.
#define CUPOOL_CAPTURE_HOOKS(X) \
  X(cuStreamBeginCapture, BeginCaptureV1, 1, begin_capture) \
  X(cuStreamBeginCapture_ptsz, BeginCaptureV1, 1, begin_capture) \
  X(cuStreamBeginCapture_v2, CUPOOL_AS(cuStreamBeginCapture_v2), 2, begin_capture) \
  X(cuStreamBeginCapture_v2_ptsz, CUPOOL_AS(cuStreamBeginCapture_v2), 2, begin_capture) \
  X(cuStreamBeginCaptureToGraph, CUPOOL_AS(cuStreamBeginCaptureToGraph), 6, begin_capture) \
  X(cuStreamBeginCaptureToGraph_ptsz, CUPOOL_AS(cuStreamBeginCaptureToGraph), 6, begin_capture) \
  X(cuStreamEndCapture, CUPOOL_AS(cuStreamEndCapture), 2, end_capture) \
  X(cuStreamEndCapture_ptsz, CUPOOL_AS(cuStreamEndCapture), 2, end_capture) \
  X(cuStreamDestroy, CUPOOL_AS(cuStreamDestroy_v2), 1, stream_destroy) \
  X(cuStreamDestroy_v2, CUPOOL_AS(cuStreamDestroy_v2), 1, stream_destroy)

// The life of a context, with the five ways it dies, and peer access.
#define CUPOOL_CONTEXT_HOOKS(X) \
  X(cuCtxDestroy, CUPOOL_AS(cuCtxDestroy_v2), 1, ctx_destroy) \
  X(cuCtxDestroy_v2, CUPOOL_AS(cuCtxDestroy_v2), 1, ctx_destroy) \
  X(cuCtxDetach, CUPOOL_AS(cuCtxDetach), 1, ctx_detach) \
  X(cuDevicePrimaryCtxReset, CUPOOL_AS(cuDevicePrimaryCtxReset_v2), 1, primary_ctx_reset) \
  X(cuDevicePrimaryCtxReset_v2, CUPOOL_AS(cuDevicePrimaryCtxReset_v2), 1, primary_ctx_reset) \
  X(cuDevicePrimaryCtxRetain, CUPOOL_AS(cuDevicePrimaryCtxRetain), 2, primary_ctx_retain) \
  X(cuDevicePrimaryCtxRelease, CUPOOL_AS(cuDevicePrimaryCtxRelease_v2), 1, primary_ctx_release) \
  X(cuDevicePrimaryCtxRelease_v2, CUPOOL_AS(cuDevicePrimaryCtxRelease_v2), 1, primary_ctx_release) \
  X(cuGreenCtxDestroy, CUPOOL_AS(cuGreenCtxDestroy), 1, green_ctx_destroy) \
  X(cuCtxEnablePeerAccess, CUPOOL_AS(cuCtxEnablePeerAccess), 2, enable_peer_access) \
  X(cuCtxDisablePeerAccess, CUPOOL_AS(cuCtxDisablePeerAccess), 1, disable_peer_access)

// Calls that queue work which may wait for the host. They can also need memory.
#define CUPOOL_SUBMIT_HOOKS(X) \
  X(cuLaunchKernel, CUPOOL_AS(cuLaunchKernel), 11, submit) \
  X(cuLaunchKernel_ptsz, CUPOOL_AS(cuLaunchKernel), 11, submit) \
  X(cuLaunchKernelEx, CUPOOL_AS(cuLaunchKernelEx), 4, submit) \
  X(cuLaunchKernelEx_ptsz, CUPOOL_AS(cuLaunchKernelEx), 4, submit) \
  X(cuLaunchCooperativeKernel, CUPOOL_AS(cuLaunchCooperativeKernel), 10, submit) \
  X(cuLaunchCooperativeKernel_ptsz, CUPOOL_AS(cuLaunchCooperativeKernel), 10, submit) \
  X(cuLaunchCooperativeKernelMultiDevice, CUPOOL_AS(cuLaunchCooperativeKernelMultiDevice), 3, submit) \
  X(cuLaunch, CUPOOL_AS(cuLaunch), 1, submit) \
  X(cuLaunchGrid, CUPOOL_AS(cuLaunchGrid), 3, submit) \
  X(cuLaunchGridAsync, CUPOOL_AS(cuLaunchGridAsync), 4, submit) \
  X(cuGraphLaunch, CUPOOL_AS(cuGraphLaunch), 2, submit) \
  X(cuGraphLaunch_ptsz, CUPOOL_AS(cuGraphLaunch), 2, submit) \
  X(cuLaunchHostFunc, CUPOOL_AS(cuLaunchHostFunc), 3, submit) \
  X(cuLaunchHostFunc_ptsz, CUPOOL_AS(cuLaunchHostFunc), 3, submit) \
  X(cuStreamAddCallback, CUPOOL_AS(cuStreamAddCallback), 4, submit) \
  X(cuStreamAddCallback_ptsz, CUPOOL_AS(cuStreamAddCallback), 4, submit) \
  X(cuStreamWaitValue32, CUPOOL_AS(cuStreamWaitValue32_v2), 4, submit) \
  X(cuStreamWaitValue32_ptsz, CUPOOL_AS(cuStreamWaitValue32_v2), 4, submit) \
  X(cuStreamWaitValue32_v2, CUPOOL_AS(cuStreamWaitValue32_v2), 4, submit) \
  X(cuStreamWaitValue32_v2_ptsz, CUPOOL_AS(cuStreamWaitValue32_v2), 4, submit) \
  X(cuStreamWaitValue64, CUPOOL_AS(cuStreamWaitValue64_v2), 4, submit) \
  X(cuStreamWaitValue64_ptsz, CUPOOL_AS(cuStreamWaitValue64_v2), 4, submit) \
  X(cuStreamWaitValue64_v2, CUPOOL_AS(cuStreamWaitValue64_v2), 4, submit) \
  X(cuStreamWaitValue64_v2_ptsz, CUPOOL_AS(cuStreamWaitValue64_v2), 4, submit) \
  X(cuStreamBatchMemOp, CUPOOL_AS(cuStreamBatchMemOp_v2), 4, submit) \
  X(cuStreamBatchMemOp_ptsz, CUPOOL_AS(cuStreamBatchMemOp_v2), 4, submit) \
  X(cuStreamBatchMemOp_v2, CUPOOL_AS(cuStreamBatchMemOp_v2), 4, submit) \
  X(cuStreamBatchMemOp_v2_ptsz, CUPOOL_AS(cuStreamBatchMemOp_v2), 4, submit) \
  X(cuWaitExternalSemaphoresAsync, CUPOOL_AS(cuWaitExternalSemaphoresAsync), 4, submit) \
  X(cuWaitExternalSemaphoresAsync_ptsz, CUPOOL_AS(cuWaitExternalSemaphoresAsync), 4, submit) \
  X(cuGraphicsMapResources, CUPOOL_AS(cuGraphicsMapResources), 3, submit) \
  X(cuGraphicsMapResources_ptsz, CUPOOL_AS(cuGraphicsMapResources), 3, submit) \
  X(cuCtxWaitEvent, CUPOOL_AS(cuCtxWaitEvent), 2, submit) \
  X(cuGreenCtxWaitEvent, CUPOOL_AS(cuGreenCtxWaitEvent), 2, submit)

// Other calls that can need memory which the cache holds.
#define CUPOOL_RETRY_HOOKS(X) \
  X(cuCtxCreate_v2, PFN_cuCtxCreate_v3020, 3, retry) \
  X(cuCtxCreate_v3, PFN_cuCtxCreate_v11040, 5, retry) \
  X(cuCtxCreate_v4, CUPOOL_AS(cuCtxCreate_v4), 4, retry) \
  X(cuGreenCtxCreate, CUPOOL_AS(cuGreenCtxCreate), 4, retry) \
  X(cuGreenCtxStreamCreate, CUPOOL_AS(cuGreenCtxStreamCreate), 4, retry) \
  X(cuCtxSetLimit, CUPOOL_AS(cuCtxSetLimit), 2, retry) \
  X(cuModuleLoad, CUPOOL_AS(cuModuleLoad), 2, retry) \
  X(cuModuleLoadData, CUPOOL_AS(cuModuleLoadData), 2, retry) \
  X(cuModuleLoadDataEx, CUPOOL_AS(cuModuleLoadDataEx), 5, retry) \
  X(cuModuleLoadFatBinary, CUPOOL_AS(cuModuleLoadFatBinary), 2, retry) \
  X(cuModuleGetFunction, CUPOOL_AS(cuModuleGetFunction), 3, retry) \
  X(cuModuleGetGlobal_v2, CUPOOL_AS(cuModuleGetGlobal_v2), 4, retry) \
  X(cuFuncLoad, CUPOOL_AS(cuFuncLoad), 1, retry) \
  X(cuFuncGetAttribute, CUPOOL_AS(cuFuncGetAttribute), 3, retry) \
  X(cuFuncSetAttribute, CUPOOL_AS(cuFuncSetAttribute), 3, retry) \
  X(cuLibraryLoadData, CUPOOL_AS(cuLibraryLoadData), 8, retry) \
  X(cuLibraryLoadFromFile, CUPOOL_AS(cuLibraryLoadFromFile), 8, retry) \
  X(cuLibraryGetKernel, CUPOOL_AS(cuLibraryGetKernel), 3, retry) \
  X(cuLibraryGetModule, CUPOOL_AS(cuLibraryGetModule), 2, retry) \
  X(cuLibraryGetGlobal, CUPOOL_AS(cuLibraryGetGlobal), 4, retry) \
  X(cuLibraryGetManaged, CUPOOL_AS(cuLibraryGetManaged), 4, retry) \
  X(cuKernelGetFunction, CUPOOL_AS(cuKernelGetFunction), 2, retry) \
  X(cuKernelGetAttribute, CUPOOL_AS(cuKernelGetAttribute), 4, retry) \
  X(cuKernelSetAttribute, CUPOOL_AS(cuKernelSetAttribute), 4, retry) \
  X(cuKernelSetCacheConfig, CUPOOL_AS(cuKernelSetCacheConfig), 3, retry) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, CUPOOL_AS(cuOccupancyMaxActiveBlocksPerMultiprocessor), 4, retry) \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, CUPOOL_AS(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags), 5, retry) \
  X(cuOccupancyMaxPotentialBlockSize, CUPOOL_AS(cuOccupancyMaxPotentialBlockSize), 6, retry) \
  X(cuOccupancyMaxPotentialBlockSizeWithFlags, CUPOOL_AS(cuOccupancyMaxPotentialBlockSizeWithFlags), 7, retry) \
  X(cuOccupancyAvailableDynamicSMemPerBlock, CUPOOL_AS(cuOccupancyAvailableDynamicSMemPerBlock), 4, retry) \
  X(cuOccupancyMaxActiveClusters, CUPOOL_AS(cuOccupancyMaxActiveClusters), 3, retry) \
  X(cuOccupancyMaxPotentialClusterSize, CUPOOL_AS(cuOccupancyMaxPotentialClusterSize), 3, retry) \
  X(cuFuncSetCacheConfig, CUPOOL_AS(cuFuncSetCacheConfig), 2, retry) \
  X(cuModuleEnumerateFunctions, CUPOOL_AS(cuModuleEnumerateFunctions), 3, retry) \
  X(cuLibraryGetUnifiedFunction, CUPOOL_AS(cuLibraryGetUnifiedFunction), 3, retry) \
  X(cuMemAllocManaged, CUPOOL_AS(cuMemAllocManaged), 3, retry) \
  X(cuArrayCreate_v2, CUPOOL_AS(cuArrayCreate_v2), 2, retry) \
  X(cuArray3DCreate_v2, CUPOOL_AS(cuArray3DCreate_v2), 2, retry) \
  X(cuMipmappedArrayCreate, CUPOOL_AS(cuMipmappedArrayCreate), 3, retry) \
  X(cuTexObjectCreate, CUPOOL_AS(cuTexObjectCreate), 4, retry) \
  X(cuSurfObjectCreate, CUPOOL_AS(cuSurfObjectCreate), 2, retry) \
  X(cuMemCreate, CUPOOL_AS(cuMemCreate), 4, retry) \
  X(cuMemMap, CUPOOL_AS(cuMemMap), 5, retry) \
  X(cuMemSetAccess, CUPOOL_AS(cuMemSetAccess), 4, retry) \
  X(cuMemPoolCreate, CUPOOL_AS(cuMemPoolCreate), 2, retry) \
  X(cuMemPoolImportPointer, CUPOOL_AS(cuMemPoolImportPointer), 3, retry) \
  X(cuMemPoolImportFromShareableHandle, CUPOOL_AS(cuMemPoolImportFromShareableHandle), 4, retry) \
  X(cuMemPoolExportPointer, CUPOOL_AS(cuMemPoolExportPointer), 2, retry) \
  X(cuMemPoolExportToShareableHandle, CUPOOL_AS(cuMemPoolExportToShareableHandle), 4, retry) \
  X(cuMemAddressReserve, CUPOOL_AS(cuMemAddressReserve), 5, retry) \
  X(cuMemImportFromShareableHandle, CUPOOL_AS(cuMemImportFromShareableHandle), 3, retry) \
  X(cuMemMapArrayAsync, CUPOOL_AS(cuMemMapArrayAsync), 3, retry) \
  X(cuMemMapArrayAsync_ptsz, CUPOOL_AS(cuMemMapArrayAsync), 3, retry) \
  X(cuExternalMemoryGetMappedMipmappedArray, CUPOOL_AS(cuExternalMemoryGetMappedMipmappedArray), 3, retry) \
  X(cuIpcOpenEventHandle, CUPOOL_AS(cuIpcOpenEventHandle), 2, retry) \
  X(cuMulticastCreate, CUPOOL_AS(cuMulticastCreate), 2, retry) \
  X(cuMulticastAddDevice, CUPOOL_AS(cuMulticastAddDevice), 2, retry) \
  X(cuMulticastBindMem, CUPOOL_AS(cuMulticastBindMem), 6, retry) \
  X(cuMulticastBindAddr, CUPOOL_AS(cuMulticastBindAddr), 5, retry) \
  X(cuIpcOpenMemHandle, CUPOOL_AS(cuIpcOpenMemHandle_v2), 3, retry) \
  X(cuIpcOpenMemHandle_v2, CUPOOL_AS(cuIpcOpenMemHandle_v2), 3, retry) \
  X(cuIpcGetEventHandle, CUPOOL_AS(cuIpcGetEventHandle), 2, retry) \
  X(cuImportExternalMemory, CUPOOL_AS(cuImportExternalMemory), 2, retry) \
  X(cuExternalMemoryGetMappedBuffer, CUPOOL_AS(cuExternalMemoryGetMappedBuffer), 3, retry) \
  X(cuStreamCreate, CUPOOL_AS(cuStreamCreate), 2, retry) \
  X(cuStreamCreateWithPriority, CUPOOL_AS(cuStreamCreateWithPriority), 3, retry) \
  X(cuEventCreate, CUPOOL_AS(cuEventCreate), 2, retry) \
  X(cuGraphAddKernelNode, PFN_cuGraphAddKernelNode_v10000, 5, retry) \
  X(cuGraphAddKernelNode_v2, CUPOOL_AS(cuGraphAddKernelNode_v2), 5, retry) \
  X(cuGraphClone, CUPOOL_AS(cuGraphClone), 2, retry) \
  X(cuGraphNodeSetParams, CUPOOL_AS(cuGraphNodeSetParams), 2, retry) \
  X(cuGraphExecNodeSetParams, CUPOOL_AS(cuGraphExecNodeSetParams), 3, retry) \
  X(cuGraphExecChildGraphNodeSetParams, CUPOOL_AS(cuGraphExecChildGraphNodeSetParams), 3, retry) \
  X(cuGraphKernelNodeSetParams, PFN_cuGraphKernelNodeSetParams_v10000, 2, retry) \
  X(cuGraphKernelNodeSetParams_v2, CUPOOL_AS(cuGraphKernelNodeSetParams_v2), 2, retry) \
  X(cuGraphAddMemAllocNode, CUPOOL_AS(cuGraphAddMemAllocNode), 5, retry) \
  X(cuGraphAddNode, PFN_cuGraphAddNode_v12020, 5, retry) \
  X(cuGraphAddNode_v2, CUPOOL_AS(cuGraphAddNode_v2), 6, retry) \
  X(cuGraphInstantiate, GraphInstantiateV1, 5, retry) \
  X(cuGraphInstantiate_v2, GraphInstantiateV1, 5, retry) \
  X(cuGraphInstantiateWithFlags, CUPOOL_AS(cuGraphInstantiateWithFlags), 3, retry) \
  X(cuGraphInstantiateWithParams, CUPOOL_AS(cuGraphInstantiateWithParams), 3, retry) \
  X(cuGraphInstantiateWithParams_ptsz, CUPOOL_AS(cuGraphInstantiateWithParams), 3, retry) \
  X(cuGraphUpload, CUPOOL_AS(cuGraphUpload), 2, retry) \
  X(cuGraphUpload_ptsz, CUPOOL_AS(cuGraphUpload), 2, retry) \
  X(cuGraphExecUpdate, PFN_cuGraphExecUpdate_v10020, 4, retry) \
  X(cuGraphExecUpdate_v2, CUPOOL_AS(cuGraphExecUpdate_v2), 3, retry) \
  X(cuGraphExecKernelNodeSetParams, PFN_cuGraphExecKernelNodeSetParams_v10010, 3, retry) \
  X(cuGraphExecKernelNodeSetParams_v2, CUPOOL_AS(cuGraphExecKernelNodeSetParams_v2), 3, retry)

#define CUPOOL_HOOKS(X) \
  CUPOOL_RESOLVER_HOOKS(X) \
  CUPOOL_MEMORY_HOOKS(X) \
  CUPOOL_STREAM_HOOKS(X) \
  CUPOOL_POINTER_HOOKS(X) \
  CUPOOL_SHARING_HOOKS(X) \
  CUPOOL_CAPTURE_HOOKS(X) \
  CUPOOL_CONTEXT_HOOKS(X) \
  CUPOOL_SUBMIT_HOOKS(X) \
  CUPOOL_RETRY_HOOKS(X)

// Functions that cupool calls and does not hook.
#define CUPOOL_UNHOOKED(X) \
  X(cuCtxGetCurrent, CUPOOL_AS(cuCtxGetCurrent), 1, none) \
  X(cuCtxGetDevice, CUPOOL_AS(cuCtxGetDevice), 1, none) \
  X(cuCtxGetId, CUPOOL_AS(cuCtxGetId), 2, none) \
  X(cuCtxGetApiVersion, CUPOOL_AS(cuCtxGetApiVersion), 2, none) \
  X(cuCtxGetFlags, CUPOOL_AS(cuCtxGetFlags), 1, none) \
  X(cuCtxPushCurrent_v2, CUPOOL_AS(cuCtxPushCurrent_v2), 1, none) \
  X(cuCtxPopCurrent_v2, CUPOOL_AS(cuCtxPopCurrent_v2), 1, none) \
  X(cuCtxRecordEvent, CUPOOL_AS(cuCtxRecordEvent), 2, none) \
  X(cuDeviceGetCount, CUPOOL_AS(cuDeviceGetCount), 1, none) \
  X(cuDeviceGetAttribute, CUPOOL_AS(cuDeviceGetAttribute), 3, none) \
  X(cuDeviceTotalMem_v2, CUPOOL_AS(cuDeviceTotalMem_v2), 2, none) \
  X(cuDeviceGetMemPool, CUPOOL_AS(cuDeviceGetMemPool), 2, none) \
  X(cuDeviceGetDefaultMemPool, CUPOOL_AS(cuDeviceGetDefaultMemPool), 2, none) \
  X(cuEventQuery, CUPOOL_AS(cuEventQuery), 1, none) \
  X(cuMemsetD8Async, CUPOOL_AS(cuMemsetD8Async), 4, none) \
  X(cuStreamGetCtx, CUPOOL_AS(cuStreamGetCtx), 2, none) \
  X(cuStreamGetCtx_v2, CUPOOL_AS(cuStreamGetCtx_v2), 3, none) \
  X(cuStreamGetId, CUPOOL_AS(cuStreamGetId), 2, none) \
  X(cuStreamIsCapturing, CUPOOL_AS(cuStreamIsCapturing), 2, none) \
  X(cuThreadExchangeStreamCaptureMode, CUPOOL_AS(cuThreadExchangeStreamCaptureMode), 1, none)
// clang-format on
