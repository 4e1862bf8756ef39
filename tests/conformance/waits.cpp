#include "tests/conformance/observe.h"

namespace {

bool finished(CUstream stream) { return cuStreamQuery(stream) == CUDA_SUCCESS; }

}  // namespace

void observe_waits() {
  const Kernels kernels;
  CUstream stream = create_stream();
  const SharedWord flag;
  for (const Memory kind : kBothKinds) {
    for (const std::size_t bytes : {4 * kKiB, 40 * kMiB}) {
      const std::string name = name_of(kind) + " " + std::to_string(bytes);
      flag.set(0);
      kernels.spin(stream, flag.address());
      const CUdeviceptr block = allocate(bytes, kind);
      OK(release(0, kind));
      observe(name + " bad free beside a waiting kernel", release(block + 8, kind), finished(stream));
      flag.set(1);
      kernels.delay(stream, kLongKernel / 5);
      OK(release(block, kind));
      observe(name + " free waits", finished(stream));
    }
  }

  const CUdeviceptr block = allocate(4 * kKiB);
  const CUdeviceptr second = allocate(4 * kKiB);
  CUcontext other = create_context();
  OK(cuCtxPopCurrent(nullptr));
  kernels.delay(stream, kLongKernel);
  OK(cuCtxPushCurrent(other));
  OK(cuMemFree(block));
  observe("free waits for the owner under another context", finished(stream));
  const Kernels other_kernels;
  CUstream other_stream = create_stream();
  other_kernels.delay(other_stream, kLongKernel);
  OK(cuMemFree(second));
  observe("free waits for another context", finished(other_stream));
  OK(cuCtxDestroy(other));
}

void observe_stream_frees() {
  const Kernels kernels;
  CUstream stream = create_stream();
  const SharedWord flag;
  // The driver's first stream-ordered call loads code, which would wait for the spinning kernel.
  OK(cuMemFreeAsync(allocate(4 * kMiB), stream));
  OK(cuStreamSynchronize(stream));

  for (const std::size_t bytes : {4 * kKiB, 4 * kMiB}) {
    const CUdeviceptr block = allocate(bytes);
    flag.set(0);
    kernels.spin(stream, flag.address());
    observe("stream free of an interior pointer", cuMemFreeAsync(block + 512, stream));
    observe("stream free", cuMemFreeAsync(block, stream));
    observe("block is kept until the stream gets there", allocate(bytes) != block, finished(stream));
    flag.set(1);
    OK(cuStreamSynchronize(stream));
  }

  const CUdeviceptr block = allocate(4 * kMiB);
  CUgraph graph = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  observe("stream free under capture", cuMemFreeAsync(block, stream));
  observe("capture after it", cuStreamEndCapture(stream, &graph), is_allocated(block));
  CUstream beside = create_stream();
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  observe("stream free beside a capture", cuMemFreeAsync(block, beside));
  observe("capture after it", cuStreamEndCapture(stream, &graph), is_allocated(block));
  observe("stream free on the per-thread stream", cuMemFreeAsync(block, CU_STREAM_PER_THREAD));
  OK(cuCtxSynchronize());

  CUdeviceptr ordered = 0;
  OK(cuMemAllocAsync(&ordered, 4 * kKiB, stream));
  OK(cuStreamSynchronize(stream));
  kernels.delay(stream, kLongKernel);
  observe("free of stream-ordered memory", cuMemFree(ordered));
  observe("that free waits", finished(stream));
  OK(cuCtxSynchronize());
  observe("stream free of pinned memory", cuMemFreeAsync(allocate(4 * kKiB, Memory::pinned), stream));
  OK(cuCtxSynchronize());
}
