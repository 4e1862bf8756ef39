// The one list of hooks: X(symbol, type, number of arguments, handler in shim/hooks/).
// A symbol that is not here, such as a newer version of one that is, goes to the driver untouched;
// tests/data/unhooked.txt gives the reasons. Only macros go here, because stand_ins.S includes this file.
// After reading newer headers against the list, raise kNewestKnownCuda.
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
  X(cuMemAllocManaged, CUPOOL_AS(cuMemAllocManaged), 3, mem_alloc_managed) \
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
  X(cuCtxSynchronize, CUPOOL_AS(cuCtxSynchronize), 0, ctx_synchronize) \
  X(cuCtxSynchronize_v2, CUPOOL_AS(cuCtxSynchronize_v2), 1, then_poll)

// Calls that act on a range of managed memory.
#define CUPOOL_MANAGED_HOOKS(X) \
  X(cuMemAdvise, PFN_cuMemAdvise_v8000, 4, mem_advise) \
  X(cuMemAdvise_v2, CUPOOL_AS(cuMemAdvise_v2), 4, mem_advise) \
  X(cuMemPrefetchAsync, PFN_cuMemPrefetchAsync_v8000, 4, mem_prefetch) \
  X(cuMemPrefetchAsync_ptsz, PFN_cuMemPrefetchAsync_v8000, 4, mem_prefetch) \
  X(cuMemPrefetchAsync_v2, CUPOOL_AS(cuMemPrefetchAsync_v2), 5, mem_prefetch) \
  X(cuMemPrefetchAsync_v2_ptsz, CUPOOL_AS(cuMemPrefetchAsync_v2), 5, mem_prefetch) \
  X(cuMemPrefetchBatchAsync, CUPOOL_AS(cuMemPrefetchBatchAsync), 8, mem_prefetch_batch) \
  X(cuMemPrefetchBatchAsync_ptsz, CUPOOL_AS(cuMemPrefetchBatchAsync), 8, mem_prefetch_batch) \
  X(cuMemDiscardAndPrefetchBatchAsync, CUPOOL_AS(cuMemDiscardAndPrefetchBatchAsync), 8, mem_prefetch_batch) \
  X(cuMemDiscardAndPrefetchBatchAsync_ptsz, CUPOOL_AS(cuMemDiscardAndPrefetchBatchAsync), 8, mem_prefetch_batch) \
  X(cuMemDiscardBatchAsync, CUPOOL_AS(cuMemDiscardBatchAsync), 5, mem_discard_batch) \
  X(cuMemDiscardBatchAsync_ptsz, CUPOOL_AS(cuMemDiscardBatchAsync), 5, mem_discard_batch) \
  X(cuMemRangeGetAttribute, CUPOOL_AS(cuMemRangeGetAttribute), 5, mem_range_get_attribute) \
  X(cuMemRangeGetAttributes, CUPOOL_AS(cuMemRangeGetAttributes), 6, mem_range_get_attributes) \
  X(cuStreamAttachMemAsync, CUPOOL_AS(cuStreamAttachMemAsync), 4, stream_attach_mem) \
  X(cuStreamAttachMemAsync_ptsz, CUPOOL_AS(cuStreamAttachMemAsync), 4, stream_attach_mem)

// The driver's own pools.
#define CUPOOL_DRIVER_POOL_HOOKS(X) \
  X(cuMemGetDefaultMemPool, CUPOOL_AS(cuMemGetDefaultMemPool), 3, get_pool_of_location) \
  X(cuMemGetMemPool, CUPOOL_AS(cuMemGetMemPool), 3, get_pool_of_location) \
  X(cuMemPoolCreate, CUPOOL_AS(cuMemPoolCreate), 2, mem_pool_create) \
  X(cuMemPoolGetAttribute, CUPOOL_AS(cuMemPoolGetAttribute), 3, mem_pool_get_attribute) \
  X(cuMemPoolSetAttribute, CUPOOL_AS(cuMemPoolSetAttribute), 3, mem_pool_set_attribute)

// Memory that is counted and not pooled.
#define CUPOOL_UNPOOLED_HOOKS(X) \
  X(cuArrayCreate_v2, CUPOOL_AS(cuArrayCreate_v2), 2, array_create) \
  X(cuArray3DCreate_v2, CUPOOL_AS(cuArray3DCreate_v2), 2, array_create) \
  X(cuMipmappedArrayCreate, CUPOOL_AS(cuMipmappedArrayCreate), 3, array_create) \
  X(cuArrayDestroy, CUPOOL_AS(cuArrayDestroy), 1, array_destroy) \
  X(cuMipmappedArrayDestroy, CUPOOL_AS(cuMipmappedArrayDestroy), 1, array_destroy) \
  X(cuMemCreate, CUPOOL_AS(cuMemCreate), 4, mem_create) \
  X(cuMemMap, CUPOOL_AS(cuMemMap), 5, mem_map) \
  X(cuMemSetAccess, CUPOOL_AS(cuMemSetAccess), 4, mem_map) \
  X(cuMemUnmap, CUPOOL_AS(cuMemUnmap), 2, mem_unmap) \
  X(cuMemRelease, CUPOOL_AS(cuMemRelease), 1, mem_unmap)

// Calls that describe a pointer or change how it behaves.
#define CUPOOL_POINTER_HOOKS(X) \
  X(cuMemGetAddressRange_v2, CUPOOL_AS(cuMemGetAddressRange_v2), 3, mem_get_address_range) \
  X(cuPointerGetAttribute, CUPOOL_AS(cuPointerGetAttribute), 3, pointer_get_attribute) \
  X(cuPointerGetAttributes, CUPOOL_AS(cuPointerGetAttributes), 4, pointer_get_attributes) \
  X(cuPointerSetAttribute, CUPOOL_AS(cuPointerSetAttribute), 3, pointer_set_attribute) \
  X(cuMemHostGetFlags, CUPOOL_AS(cuMemHostGetFlags), 2, mem_host_get_flags) \
  X(cuMemHostGetDevicePointer_v2, CUPOOL_AS(cuMemHostGetDevicePointer_v2), 3, mem_host_get_device_pointer) \
  X(cuMemHostRegister, CUPOOL_AS(cuMemHostRegister_v2), 3, mem_host_register) \
  X(cuMemHostRegister_v2, CUPOOL_AS(cuMemHostRegister_v2), 3, mem_host_register) \
  X(cuMemHostUnregister, CUPOOL_AS(cuMemHostUnregister), 1, mem_host_unregister)

// Calls that let another process or device reach a block.
#define CUPOOL_SHARING_HOOKS(X) \
  X(cuIpcGetMemHandle, CUPOOL_AS(cuIpcGetMemHandle), 2, ipc_get_mem_handle) \
  X(cuIpcOpenMemHandle, CUPOOL_AS(cuIpcOpenMemHandle_v2), 3, ipc_open_mem_handle) \
  X(cuIpcOpenMemHandle_v2, CUPOOL_AS(cuIpcOpenMemHandle_v2), 3, ipc_open_mem_handle) \
  X(cuMemGetHandleForAddressRange, CUPOOL_AS(cuMemGetHandleForAddressRange), 5, mem_get_handle_for_address_range)

// The start and the ends of a graph capture, and of the streams that can hold one.
#define CUPOOL_CAPTURE_HOOKS(X) \
  X(cuStreamBeginCapture, BeginCaptureV1, 1, begin_capture) \
  X(cuStreamBeginCapture_ptsz, BeginCaptureV1, 1, begin_capture) \
  X(cuStreamBeginCapture_v2, CUPOOL_AS(cuStreamBeginCapture_v2), 2, begin_capture) \
  X(cuStreamBeginCapture_v2_ptsz, CUPOOL_AS(cuStreamBeginCapture_v2), 2, begin_capture) \
  X(cuStreamBeginCaptureToGraph, CUPOOL_AS(cuStreamBeginCaptureToGraph), 6, begin_capture) \
  X(cuStreamBeginCaptureToGraph_ptsz, CUPOOL_AS(cuStreamBeginCaptureToGraph), 6, begin_capture) \
  X(cuStreamBeginRecaptureToGraph, BeginRecapture, 5, begin_capture) \
  X(cuStreamBeginRecaptureToGraph_ptsz, BeginRecapture, 5, begin_capture) \
  X(cuStreamBeginCaptureToCig, BeginCigCapture, 2, begin_capture) \
  X(cuStreamBeginCaptureToCig_ptsz, BeginCigCapture, 2, begin_capture) \
  X(cuStreamEndCapture, CUPOOL_AS(cuStreamEndCapture), 2, end_capture) \
  X(cuStreamEndCapture_ptsz, CUPOOL_AS(cuStreamEndCapture), 2, end_capture) \
  X(cuStreamEndCaptureToCig, EndCigCapture, 1, end_cig_capture) \
  X(cuStreamEndCaptureToCig_ptsz, EndCigCapture, 1, end_cig_capture) \
  X(cuStreamCreate, CUPOOL_AS(cuStreamCreate), 2, stream_create) \
  X(cuStreamCreateWithPriority, CUPOOL_AS(cuStreamCreateWithPriority), 3, stream_create) \
  X(cuStreamDestroy, CUPOOL_AS(cuStreamDestroy_v2), 1, stream_destroy) \
  X(cuStreamDestroy_v2, CUPOOL_AS(cuStreamDestroy_v2), 1, stream_destroy)

// For the functions of a newer driver whose names say that they begin a capture. Each comes in two forms.
#define CUPOOL_SPARE_HOOKS(X) \
  X(unknown_capture_0, UnknownFunction, 11, begin_unknown_capture) \
  X(unknown_capture_1, UnknownFunction, 11, begin_unknown_capture) \
  X(unknown_capture_2, UnknownFunction, 11, begin_unknown_capture) \
  X(unknown_capture_3, UnknownFunction, 11, begin_unknown_capture) \
  X(unknown_capture_4, UnknownFunction, 11, begin_unknown_capture) \
  X(unknown_capture_5, UnknownFunction, 11, begin_unknown_capture) \
  X(unknown_capture_6, UnknownFunction, 11, begin_unknown_capture) \
  X(unknown_capture_7, UnknownFunction, 11, begin_unknown_capture)

// The start of the driver, the life of a context with the five ways it dies, and peer access.
#define CUPOOL_CONTEXT_HOOKS(X) \
  X(cuInit, CUPOOL_AS(cuInit), 1, init) \
  X(cuCtxCreate_v2, PFN_cuCtxCreate_v3020, 3, ctx_create) \
  X(cuCtxCreate_v3, PFN_cuCtxCreate_v11040, 5, ctx_create) \
  X(cuCtxCreate_v4, CUPOOL_AS(cuCtxCreate_v4), 4, ctx_create) \
  X(cuCtxSetFlags, CUPOOL_AS(cuCtxSetFlags), 1, ctx_set_flags) \
  X(cuDevicePrimaryCtxSetFlags, CUPOOL_AS(cuDevicePrimaryCtxSetFlags_v2), 2, primary_ctx_set_flags) \
  X(cuDevicePrimaryCtxSetFlags_v2, CUPOOL_AS(cuDevicePrimaryCtxSetFlags_v2), 2, primary_ctx_set_flags) \
  X(cuCtxDestroy, CUPOOL_AS(cuCtxDestroy_v2), 1, ctx_destroy) \
  X(cuCtxDestroy_v2, CUPOOL_AS(cuCtxDestroy_v2), 1, ctx_destroy) \
  X(cuCtxDetach, CUPOOL_AS(cuCtxDetach), 1, ctx_detach) \
  X(cuDevicePrimaryCtxReset, CUPOOL_AS(cuDevicePrimaryCtxReset_v2), 1, primary_ctx_reset) \
  X(cuDevicePrimaryCtxReset_v2, CUPOOL_AS(cuDevicePrimaryCtxReset_v2), 1, primary_ctx_reset) \
  X(cuDevicePrimaryCtxRetain, CUPOOL_AS(cuDevicePrimaryCtxRetain), 2, primary_ctx_retain) \
  X(cuDevicePrimaryCtxRelease, CUPOOL_AS(cuDevicePrimaryCtxRelease_v2), 1, primary_ctx_release) \
  X(cuDevicePrimaryCtxRelease_v2, CUPOOL_AS(cuDevicePrimaryCtxRelease_v2), 1, primary_ctx_release) \
  X(cuGreenCtxCreate, CUPOOL_AS(cuGreenCtxCreate), 4, green_ctx_create) \
  X(cuGreenCtxDestroy, CUPOOL_AS(cuGreenCtxDestroy), 1, green_ctx_destroy) \
  X(cuCtxEnablePeerAccess, CUPOOL_AS(cuCtxEnablePeerAccess), 2, enable_peer_access) \
  X(cuCtxDisablePeerAccess, CUPOOL_AS(cuCtxDisablePeerAccess), 1, disable_peer_access)

// Launches that may be the first to use a managed block. They are also handled as the next group is.
#define CUPOOL_LAUNCH_HOOKS(X) \
  X(cuLaunchKernel, CUPOOL_AS(cuLaunchKernel), 11, launch) \
  X(cuLaunchKernel_ptsz, CUPOOL_AS(cuLaunchKernel), 11, launch) \
  X(cuLaunchKernelEx, CUPOOL_AS(cuLaunchKernelEx), 4, launch) \
  X(cuLaunchKernelEx_ptsz, CUPOOL_AS(cuLaunchKernelEx), 4, launch) \
  X(cuLaunchCooperativeKernel, CUPOOL_AS(cuLaunchCooperativeKernel), 10, launch) \
  X(cuLaunchCooperativeKernel_ptsz, CUPOOL_AS(cuLaunchCooperativeKernel), 10, launch) \
  X(cuGraphLaunch, CUPOOL_AS(cuGraphLaunch), 2, launch) \
  X(cuGraphLaunch_ptsz, CUPOOL_AS(cuGraphLaunch), 2, launch)

// Calls that queue work which may wait for the host. They can also need memory.
#define CUPOOL_SUBMIT_HOOKS(X) \
  X(cuLaunchCooperativeKernelMultiDevice, CUPOOL_AS(cuLaunchCooperativeKernelMultiDevice), 3, submit) \
  X(cuLaunch, CUPOOL_AS(cuLaunch), 1, submit) \
  X(cuLaunchGrid, CUPOOL_AS(cuLaunchGrid), 3, submit) \
  X(cuLaunchGridAsync, CUPOOL_AS(cuLaunchGridAsync), 4, submit) \
  X(cuLaunchHostFunc, CUPOOL_AS(cuLaunchHostFunc), 3, submit) \
  X(cuLaunchHostFunc_ptsz, CUPOOL_AS(cuLaunchHostFunc), 3, submit) \
  X(cuLaunchHostFunc_v2, LaunchHostFuncV2, 4, submit) \
  X(cuLaunchHostFunc_v2_ptsz, LaunchHostFuncV2, 4, submit) \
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
  X(cuGraphicsUnmapResources, CUPOOL_AS(cuGraphicsUnmapResources), 3, submit) \
  X(cuGraphicsUnmapResources_ptsz, CUPOOL_AS(cuGraphicsUnmapResources), 3, submit) \
  X(cuSignalExternalSemaphoresAsync, CUPOOL_AS(cuSignalExternalSemaphoresAsync), 4, submit) \
  X(cuSignalExternalSemaphoresAsync_ptsz, CUPOOL_AS(cuSignalExternalSemaphoresAsync), 4, submit) \
  X(cuCtxRecordEvent, CUPOOL_AS(cuCtxRecordEvent), 2, submit) \
  X(cuGreenCtxRecordEvent, CUPOOL_AS(cuGreenCtxRecordEvent), 2, submit) \
  X(cuCtxWaitEvent, CUPOOL_AS(cuCtxWaitEvent), 2, submit) \
  X(cuGreenCtxWaitEvent, CUPOOL_AS(cuGreenCtxWaitEvent), 2, submit)

#define CUPOOL_BATCH_HOOKS(X) \
  X(cuMemcpyBatchAsync, PFN_cuMemcpyBatchAsync_v12080, 9, copy_batch) \
  X(cuMemcpyBatchAsync_ptsz, PFN_cuMemcpyBatchAsync_v12080, 9, copy_batch) \
  X(cuMemcpy3DBatchAsync, PFN_cuMemcpy3DBatchAsync_v12080, 5, copy_3d_batch) \
  X(cuMemcpy3DBatchAsync_ptsz, PFN_cuMemcpy3DBatchAsync_v12080, 5, copy_3d_batch) \
  X(cuMemcpy3DBatchAsync_v2, CUPOOL_AS(cuMemcpy3DBatchAsync_v2), 4, copy_3d_batch) \
  X(cuMemcpy3DBatchAsync_v2_ptsz, CUPOOL_AS(cuMemcpy3DBatchAsync_v2), 4, copy_3d_batch) \
  X(cuMemcpyBatchAsync_v2, CUPOOL_AS(cuMemcpyBatchAsync_v2), 8, copy_batch) \
  X(cuMemcpyBatchAsync_v2_ptsz, CUPOOL_AS(cuMemcpyBatchAsync_v2), 8, copy_batch)

// Copies that are staged, counted or checked.
#define CUPOOL_COPY_HOOKS(X) \
  X(cuMemcpy, CUPOOL_AS(cuMemcpy), 3, copy_unified) \
  X(cuMemcpy_ptds, CUPOOL_AS(cuMemcpy), 3, copy_unified) \
  X(cuMemcpyAsync, CUPOOL_AS(cuMemcpyAsync), 4, copy_unified) \
  X(cuMemcpyAsync_ptsz, CUPOOL_AS(cuMemcpyAsync), 4, copy_unified) \
  X(cuMemcpyHtoDAsync_v2, CUPOOL_AS(cuMemcpyHtoDAsync_v2), 4, copy_to_device) \
  X(cuMemcpyHtoDAsync_v2_ptsz, CUPOOL_AS(cuMemcpyHtoDAsync_v2), 4, copy_to_device) \
  X(cuMemcpyHtoD_v2, CUPOOL_AS(cuMemcpyHtoD_v2), 3, copy_to_device) \
  X(cuMemcpyHtoD_v2_ptds, CUPOOL_AS(cuMemcpyHtoD_v2), 3, copy_to_device) \
  X(cuMemcpyDtoHAsync_v2, CUPOOL_AS(cuMemcpyDtoHAsync_v2), 4, copy_to_host) \
  X(cuMemcpyDtoHAsync_v2_ptsz, CUPOOL_AS(cuMemcpyDtoHAsync_v2), 4, copy_to_host) \
  X(cuMemcpyDtoH_v2, CUPOOL_AS(cuMemcpyDtoH_v2), 3, copy_to_host) \
  X(cuMemcpyDtoH_v2_ptds, CUPOOL_AS(cuMemcpyDtoH_v2), 3, copy_to_host) \
  X(cuMemcpyHtoAAsync_v2, CUPOOL_AS(cuMemcpyHtoAAsync_v2), 5, copy_to_array) \
  X(cuMemcpyHtoAAsync_v2_ptsz, CUPOOL_AS(cuMemcpyHtoAAsync_v2), 5, copy_to_array) \
  X(cuMemcpyHtoA_v2, CUPOOL_AS(cuMemcpyHtoA_v2), 4, copy_to_array) \
  X(cuMemcpyHtoA_v2_ptds, CUPOOL_AS(cuMemcpyHtoA_v2), 4, copy_to_array) \
  X(cuMemcpyAtoHAsync_v2, CUPOOL_AS(cuMemcpyAtoHAsync_v2), 5, copy_from_array) \
  X(cuMemcpyAtoHAsync_v2_ptsz, CUPOOL_AS(cuMemcpyAtoHAsync_v2), 5, copy_from_array) \
  X(cuMemcpyAtoH_v2, CUPOOL_AS(cuMemcpyAtoH_v2), 4, copy_from_array) \
  X(cuMemcpyAtoH_v2_ptds, CUPOOL_AS(cuMemcpyAtoH_v2), 4, copy_from_array) \
  X(cuMemcpyDtoDAsync_v2, CUPOOL_AS(cuMemcpyDtoDAsync_v2), 4, copy_on_device) \
  X(cuMemcpyDtoDAsync_v2_ptsz, CUPOOL_AS(cuMemcpyDtoDAsync_v2), 4, copy_on_device) \
  X(cuMemcpyDtoD_v2, CUPOOL_AS(cuMemcpyDtoD_v2), 3, copy_on_device) \
  X(cuMemcpyDtoD_v2_ptds, CUPOOL_AS(cuMemcpyDtoD_v2), 3, copy_on_device) \
  X(cuMemcpy2DAsync_v2, CUPOOL_AS(cuMemcpy2DAsync_v2), 2, copy_2d) \
  X(cuMemcpy2DAsync_v2_ptsz, CUPOOL_AS(cuMemcpy2DAsync_v2), 2, copy_2d) \
  X(cuMemcpy2DUnaligned_v2, CUPOOL_AS(cuMemcpy2DUnaligned_v2), 1, copy_2d) \
  X(cuMemcpy2DUnaligned_v2_ptds, CUPOOL_AS(cuMemcpy2DUnaligned_v2), 1, copy_2d) \
  X(cuMemcpy2D_v2, CUPOOL_AS(cuMemcpy2D_v2), 1, copy_2d) \
  X(cuMemcpy2D_v2_ptds, CUPOOL_AS(cuMemcpy2D_v2), 1, copy_2d) \
  X(cuMemcpy3DAsync_v2, CUPOOL_AS(cuMemcpy3DAsync_v2), 2, copy_3d) \
  X(cuMemcpy3DAsync_v2_ptsz, CUPOOL_AS(cuMemcpy3DAsync_v2), 2, copy_3d) \
  X(cuMemcpy3D_v2, CUPOOL_AS(cuMemcpy3D_v2), 1, copy_3d) \
  X(cuMemcpy3D_v2_ptds, CUPOOL_AS(cuMemcpy3D_v2), 1, copy_3d)

// Other copies and writes. They show that the program is at work, and the first on a thread's own stream needs memory.
#define CUPOOL_TRANSFER_HOOKS(X) \
  X(cuMemcpyWithAttributesAsync, CopyWithAttributes, 5, copy_with_attributes) \
  X(cuMemcpyWithAttributesAsync_ptsz, CopyWithAttributes, 5, copy_with_attributes) \
  X(cuMemcpy3DWithAttributesAsync, Copy3DWithAttributes, 3, submit) \
  X(cuMemcpy3DWithAttributesAsync_ptsz, Copy3DWithAttributes, 3, submit) \
  X(cuFabricCpyBatchAsync, FabricCopyBatch, 4, submit) \
  X(cuFabricCpyBatchAsync_ptsz, FabricCopyBatch, 4, submit) \
  X(cuMemBatchDecompressAsync, CUPOOL_AS(cuMemBatchDecompressAsync), 5, submit) \
  X(cuMemBatchDecompressAsync_ptsz, CUPOOL_AS(cuMemBatchDecompressAsync), 5, submit) \
  X(cuStreamWriteValue32, CUPOOL_AS(cuStreamWriteValue32_v2), 4, submit) \
  X(cuStreamWriteValue32_ptsz, CUPOOL_AS(cuStreamWriteValue32_v2), 4, submit) \
  X(cuStreamWriteValue32_v2, CUPOOL_AS(cuStreamWriteValue32_v2), 4, submit) \
  X(cuStreamWriteValue32_v2_ptsz, CUPOOL_AS(cuStreamWriteValue32_v2), 4, submit) \
  X(cuStreamWriteValue64, CUPOOL_AS(cuStreamWriteValue64_v2), 4, submit) \
  X(cuStreamWriteValue64_ptsz, CUPOOL_AS(cuStreamWriteValue64_v2), 4, submit) \
  X(cuStreamWriteValue64_v2, CUPOOL_AS(cuStreamWriteValue64_v2), 4, submit) \
  X(cuStreamWriteValue64_v2_ptsz, CUPOOL_AS(cuStreamWriteValue64_v2), 4, submit) \
  X(cuMemcpy3DPeer, CUPOOL_AS(cuMemcpy3DPeer), 1, submit) \
  X(cuMemcpy3DPeer_ptds, CUPOOL_AS(cuMemcpy3DPeer), 1, submit) \
  X(cuMemcpy3DPeerAsync, CUPOOL_AS(cuMemcpy3DPeerAsync), 2, submit) \
  X(cuMemcpy3DPeerAsync_ptsz, CUPOOL_AS(cuMemcpy3DPeerAsync), 2, submit) \
  X(cuMemcpyAtoA_v2, CUPOOL_AS(cuMemcpyAtoA_v2), 5, submit) \
  X(cuMemcpyAtoA_v2_ptds, CUPOOL_AS(cuMemcpyAtoA_v2), 5, submit) \
  X(cuMemcpyAtoD_v2, CUPOOL_AS(cuMemcpyAtoD_v2), 4, copy_array_to_device) \
  X(cuMemcpyAtoD_v2_ptds, CUPOOL_AS(cuMemcpyAtoD_v2), 4, copy_array_to_device) \
  X(cuMemcpyDtoA_v2, CUPOOL_AS(cuMemcpyDtoA_v2), 4, copy_device_to_array) \
  X(cuMemcpyDtoA_v2_ptds, CUPOOL_AS(cuMemcpyDtoA_v2), 4, copy_device_to_array) \
  X(cuMemcpyPeer, CUPOOL_AS(cuMemcpyPeer), 5, copy_to_peer) \
  X(cuMemcpyPeer_ptds, CUPOOL_AS(cuMemcpyPeer), 5, copy_to_peer) \
  X(cuMemcpyPeerAsync, CUPOOL_AS(cuMemcpyPeerAsync), 6, copy_to_peer) \
  X(cuMemcpyPeerAsync_ptsz, CUPOOL_AS(cuMemcpyPeerAsync), 6, copy_to_peer)

// Fills, which are checked against the block.
#define CUPOOL_FILL_HOOKS(X) \
  X(cuMemsetD16Async, CUPOOL_AS(cuMemsetD16Async), 4, fill_range) \
  X(cuMemsetD16Async_ptsz, CUPOOL_AS(cuMemsetD16Async), 4, fill_range) \
  X(cuMemsetD16_v2, CUPOOL_AS(cuMemsetD16_v2), 3, fill_range) \
  X(cuMemsetD16_v2_ptds, CUPOOL_AS(cuMemsetD16_v2), 3, fill_range) \
  X(cuMemsetD2D16Async, CUPOOL_AS(cuMemsetD2D16Async), 6, fill_rows) \
  X(cuMemsetD2D16Async_ptsz, CUPOOL_AS(cuMemsetD2D16Async), 6, fill_rows) \
  X(cuMemsetD2D16_v2, CUPOOL_AS(cuMemsetD2D16_v2), 5, fill_rows) \
  X(cuMemsetD2D16_v2_ptds, CUPOOL_AS(cuMemsetD2D16_v2), 5, fill_rows) \
  X(cuMemsetD2D32Async, CUPOOL_AS(cuMemsetD2D32Async), 6, fill_rows) \
  X(cuMemsetD2D32Async_ptsz, CUPOOL_AS(cuMemsetD2D32Async), 6, fill_rows) \
  X(cuMemsetD2D32_v2, CUPOOL_AS(cuMemsetD2D32_v2), 5, fill_rows) \
  X(cuMemsetD2D32_v2_ptds, CUPOOL_AS(cuMemsetD2D32_v2), 5, fill_rows) \
  X(cuMemsetD2D8Async, CUPOOL_AS(cuMemsetD2D8Async), 6, fill_rows) \
  X(cuMemsetD2D8Async_ptsz, CUPOOL_AS(cuMemsetD2D8Async), 6, fill_rows) \
  X(cuMemsetD2D8_v2, CUPOOL_AS(cuMemsetD2D8_v2), 5, fill_rows) \
  X(cuMemsetD2D8_v2_ptds, CUPOOL_AS(cuMemsetD2D8_v2), 5, fill_rows) \
  X(cuMemsetD32Async, CUPOOL_AS(cuMemsetD32Async), 4, fill_range) \
  X(cuMemsetD32Async_ptsz, CUPOOL_AS(cuMemsetD32Async), 4, fill_range) \
  X(cuMemsetD32_v2, CUPOOL_AS(cuMemsetD32_v2), 3, fill_range) \
  X(cuMemsetD32_v2_ptds, CUPOOL_AS(cuMemsetD32_v2), 3, fill_range) \
  X(cuMemsetD8Async, CUPOOL_AS(cuMemsetD8Async), 4, fill_range) \
  X(cuMemsetD8Async_ptsz, CUPOOL_AS(cuMemsetD8Async), 4, fill_range) \
  X(cuMemsetD8_v2, CUPOOL_AS(cuMemsetD8_v2), 3, fill_range) \
  X(cuMemsetD8_v2_ptds, CUPOOL_AS(cuMemsetD8_v2), 3, fill_range)

// Other calls that can need memory which the cache holds.
#define CUPOOL_RETRY_HOOKS(X) \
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
  X(cuTexObjectCreate, CUPOOL_AS(cuTexObjectCreate), 4, retry) \
  X(cuSurfObjectCreate, CUPOOL_AS(cuSurfObjectCreate), 2, retry) \
  X(cuMemPoolImportPointer, CUPOOL_AS(cuMemPoolImportPointer), 3, retry) \
  X(cuMemPoolImportFromShareableHandle, CUPOOL_AS(cuMemPoolImportFromShareableHandle), 4, retry) \
  X(cuMemPoolExportPointer, CUPOOL_AS(cuMemPoolExportPointer), 2, retry) \
  X(cuMemPoolExportToShareableHandle, CUPOOL_AS(cuMemPoolExportToShareableHandle), 4, retry) \
  X(cuMemAddressReserve, CUPOOL_AS(cuMemAddressReserve), 5, retry) \
  X(cuMemImportFromShareableHandle, CUPOOL_AS(cuMemImportFromShareableHandle), 3, retry) \
  X(cuMemExportToShareableHandle, CUPOOL_AS(cuMemExportToShareableHandle), 4, retry) \
  X(cuMemMapArrayAsync, CUPOOL_AS(cuMemMapArrayAsync), 3, retry) \
  X(cuMemMapArrayAsync_ptsz, CUPOOL_AS(cuMemMapArrayAsync), 3, retry) \
  X(cuExternalMemoryGetMappedMipmappedArray, CUPOOL_AS(cuExternalMemoryGetMappedMipmappedArray), 3, retry) \
  X(cuIpcOpenEventHandle, CUPOOL_AS(cuIpcOpenEventHandle), 2, retry) \
  X(cuMulticastCreate, CUPOOL_AS(cuMulticastCreate), 2, retry) \
  X(cuMulticastAddDevice, CUPOOL_AS(cuMulticastAddDevice), 2, retry) \
  X(cuMulticastBindMem, CUPOOL_AS(cuMulticastBindMem), 6, retry) \
  X(cuMulticastBindMem_v2, MulticastBindMemV2, 7, retry) \
  X(cuMulticastBindAddr, CUPOOL_AS(cuMulticastBindAddr), 5, retry) \
  X(cuMulticastBindAddr_v2, MulticastBindAddrV2, 6, retry) \
  X(cuLogicalEndpointIdReserve, EndpointIdReserve, 2, retry) \
  X(cuLogicalEndpointCreate, EndpointCreate, 2, retry) \
  X(cuLogicalEndpointAddDevice, EndpointAddDevice, 2, retry) \
  X(cuLogicalEndpointBindAddr, EndpointBindAddr, 6, retry) \
  X(cuLogicalEndpointBindMem, EndpointBindMem, 7, retry) \
  X(cuLogicalEndpointExport, EndpointExport, 3, retry) \
  X(cuLogicalEndpointImport, EndpointImport, 3, retry) \
  X(cuIpcGetEventHandle, CUPOOL_AS(cuIpcGetEventHandle), 2, retry) \
  X(cuImportExternalMemory, CUPOOL_AS(cuImportExternalMemory), 2, retry) \
  X(cuImportExternalSemaphore, CUPOOL_AS(cuImportExternalSemaphore), 2, retry) \
  X(cuExternalMemoryGetMappedBuffer, CUPOOL_AS(cuExternalMemoryGetMappedBuffer), 3, retry) \
  X(cuEventCreate, CUPOOL_AS(cuEventCreate), 2, retry) \
  X(cuGraphAddKernelNode, PFN_cuGraphAddKernelNode_v10000, 5, retry) \
  X(cuGraphAddKernelNode_v2, CUPOOL_AS(cuGraphAddKernelNode_v2), 5, retry) \
  X(cuGraphClone, CUPOOL_AS(cuGraphClone), 2, retry) \
  X(cuGraphAddChildGraphNode, CUPOOL_AS(cuGraphAddChildGraphNode), 5, retry) \
  X(cuGraphConditionalHandleCreate, CUPOOL_AS(cuGraphConditionalHandleCreate), 5, retry) \
  X(cuGraphNodeSetParams, CUPOOL_AS(cuGraphNodeSetParams), 2, retry) \
  X(cuGraphNodeSetParams_v2, CUPOOL_AS(cuGraphNodeSetParams), 2, retry) \
  X(cuGraphExecNodeSetParams, CUPOOL_AS(cuGraphExecNodeSetParams), 3, retry) \
  X(cuGraphExecChildGraphNodeSetParams, CUPOOL_AS(cuGraphExecChildGraphNodeSetParams), 3, retry) \
  X(cuGraphKernelNodeSetParams, PFN_cuGraphKernelNodeSetParams_v10000, 2, retry) \
  X(cuGraphKernelNodeSetParams_v2, CUPOOL_AS(cuGraphKernelNodeSetParams_v2), 2, retry) \
  X(cuGraphAddMemAllocNode, CUPOOL_AS(cuGraphAddMemAllocNode), 5, retry) \
  X(cuGraphAddNode, PFN_cuGraphAddNode_v12020, 5, retry) \
  X(cuGraphAddNode_v2, CUPOOL_AS(cuGraphAddNode_v2), 6, retry) \
  X(cuGraphAddNode_v3, CUPOOL_AS(cuGraphAddNode_v2), 6, retry) \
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
  CUPOOL_MANAGED_HOOKS(X) \
  CUPOOL_DRIVER_POOL_HOOKS(X) \
  CUPOOL_UNPOOLED_HOOKS(X) \
  CUPOOL_POINTER_HOOKS(X) \
  CUPOOL_SHARING_HOOKS(X) \
  CUPOOL_CAPTURE_HOOKS(X) \
  CUPOOL_CONTEXT_HOOKS(X) \
  CUPOOL_LAUNCH_HOOKS(X) \
  CUPOOL_SUBMIT_HOOKS(X) \
  CUPOOL_COPY_HOOKS(X) \
  CUPOOL_BATCH_HOOKS(X) \
  CUPOOL_TRANSFER_HOOKS(X) \
  CUPOOL_FILL_HOOKS(X) \
  CUPOOL_RETRY_HOOKS(X) \
  CUPOOL_SPARE_HOOKS(X)
// clang-format on
