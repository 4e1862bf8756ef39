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
#undef cuStreamWaitValue32
#undef cuStreamWaitValue64
#undef cuStreamBatchMemOp
#undef cuIpcOpenMemHandle
#undef cuGraphAddKernelNode
#undef cuGraphKernelNodeSetParams
#undef cuGraphAddNode
#undef cuGraphInstantiate
#undef cuGraphExecUpdate
#undef cuGraphExecKernelNodeSetParams

// Older signatures that the public headers no longer declare.
using BeginCaptureV1 = CUresult (*)(CUstream);
using GraphInstantiateV1 = CUresult (*)(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);
