// The driver's declarations, with the names of older symbols freed from cuda.h's renaming macros.
#pragma once

#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <cudaTypedefs.h>

static_assert(CUDA_VERSION >= 13000, "cupool builds with the CUDA 13 headers; it runs on older drivers too");

#undef cuGetProcAddress
#undef cuStreamBeginCapture
#undef cuStreamDestroy
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxReset
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxSetFlags
#undef cuStreamWaitValue32
#undef cuStreamWaitValue64
#undef cuStreamWriteValue32
#undef cuStreamWriteValue64
#undef cuMemcpyBatchAsync
#undef cuMemcpy3DBatchAsync
#undef cuStreamBatchMemOp
#undef cuIpcOpenMemHandle
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuMemHostRegister
#undef cuGraphAddKernelNode
#undef cuGraphKernelNodeSetParams
#undef cuGraphAddNode
#undef cuGraphInstantiate
#undef cuGraphExecUpdate
#undef cuGraphExecKernelNodeSetParams

// Older signatures that the public headers no longer declare.
using BeginCaptureV1 = CUresult (*)(CUstream);
using GraphInstantiateV1 = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);

// Passes on the arguments of any function that takes at most this many integers and pointers.
using UnknownFunction = CUresult (*)(void*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
                                     void*);

// Signatures that are newer than the oldest headers that cupool builds with. cupool only passes on the
// arguments whose types those lack, so such a pointer is a void* here, and such an enumeration an int.
using BeginRecapture = CUresult (*)(CUstream, CUstreamCaptureMode, CUgraph, void* callback, void* data);
using BeginCigCapture = CUresult (*)(CUstream, void* parameters);
using EndCigCapture = CUresult (*)(CUstream);
using LaunchHostFuncV2 = CUresult (*)(CUstream, CUhostFn, void* data, unsigned sync_mode);
using CopyWithAttributes = CUresult (*)(CUdeviceptr, CUdeviceptr, size_t, CUmemcpyAttributes*, CUstream);
using Copy3DWithAttributes = CUresult (*)(CUDA_MEMCPY3D_BATCH_OP*, unsigned long long flags, CUstream);
using FabricCopyBatch = CUresult (*)(size_t count, void* copies, unsigned long long flags, CUstream);
using MulticastBindMemV2 = CUresult (*)(CUmemGenericAllocationHandle, CUdevice, size_t offset,
                                        CUmemGenericAllocationHandle memory, size_t memory_offset,
                                        size_t size, unsigned long long flags);
using MulticastBindAddrV2 = CUresult (*)(CUmemGenericAllocationHandle, CUdevice, size_t offset, CUdeviceptr,
                                         size_t size, unsigned long long flags);
using EndpointIdReserve = CUresult (*)(cuuint32_t* first, cuuint32_t count);
using EndpointCreate = CUresult (*)(cuuint32_t endpoint, const void* properties);
using EndpointAddDevice = CUresult (*)(cuuint32_t endpoint, CUdevice);
using EndpointBindAddr = CUresult (*)(cuuint32_t endpoint, CUdevice, cuuint64_t offset, void* address,
                                      cuuint64_t size, unsigned long long flags);
using EndpointBindMem = CUresult (*)(cuuint32_t endpoint, CUdevice, cuuint64_t offset,
                                     CUmemGenericAllocationHandle memory, cuuint64_t memory_offset,
                                     cuuint64_t size, unsigned long long flags);
using EndpointExport = CUresult (*)(void* handle, cuuint32_t endpoint, int handle_type);
using EndpointImport = CUresult (*)(cuuint32_t endpoint, const void* handle, int handle_type);
