#define CUDA_ENABLE_DEPRECATED
#include "tests/conformance/observe.h"

namespace {

// Leaves live and cached blocks in the current context, calls `end`, and looks at what is left from the
// context that `resume` makes current.
template <typename End, typename Resume>
void observe_end(const std::string& how, End end, Resume resume) {
  const std::array blocks{allocate(5 * kMiB), allocate(5 * kMiB, Memory::pinned)};
  for (const Memory kind : kBothKinds) OK(release(allocate(4 * kKiB, kind), kind));
  observe(how, end());
  CUdeviceptr address = 0;
  if (resume(false)) observe(how + ", then an allocation", cuMemAlloc(&address, 4 * kKiB));
  resume(true);
  for (const Memory kind : kBothKinds) {
    const CUdeviceptr block = blocks.at(static_cast<std::size_t>(kind));
    const bool survived = is_allocated(block);
    observe(how + ", then a " + name_of(kind) + " block", survived, release(block, kind));
  }
  for (const Memory kind : kBothKinds) {
    address = allocate(4 * kKiB, kind);
    OK(cuMemsetD8(address, 1, 4 * kKiB));
    observe(how + ", then new " + name_of(kind) + " memory", cuCtxSynchronize(), release(address, kind));
  }
}

void observe_green_context(CUcontext primary) {
  const Kernels kernels;
  CUstream primary_stream = create_stream();
  const GreenContext green;
  OK(cuCtxSetCurrent(green.context));
  CUstream green_stream = nullptr;
  OK(cuGreenCtxStreamCreate(&green_stream, green.green, CU_STREAM_NON_BLOCKING, 0));
  const std::array blocks{allocate(4 * kKiB), allocate(4 * kKiB), allocate(4 * kKiB)};
  CUcontext owner = nullptr;
  OK(cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, blocks[0]));
  observe("green memory belongs to the primary context", owner == primary);
  kernels.delay(green_stream, kLongKernel / 5);
  OK(cuMemFree(blocks[0]));
  observe("free waits for a green stream", cuStreamQuery(green_stream));
  observe("stream free on a green stream", cuMemFreeAsync(blocks[2], green_stream));
  OK(cuStreamSynchronize(green_stream));
  OK(cuCtxSetCurrent(primary));
  kernels.delay(primary_stream, kLongKernel / 5);
  OK(cuCtxSetCurrent(green.context));
  OK(cuMemFree(blocks[1]));
  observe("free under a green context waits for the primary", cuStreamQuery(primary_stream));
  OK(cuStreamDestroy(green_stream));
  OK(cuCtxSetCurrent(primary));
  OK(cuGreenCtxDestroy(green.green));
}

}  // namespace

void observe_contexts() {
  CUcontext primary = nullptr;
  OK(cuCtxGetCurrent(&primary));
  const auto back_to_primary = [&](bool now) { return now && cuCtxSetCurrent(primary) == CUDA_SUCCESS; };
  const auto stay = [](bool) { return false; };
  const auto retain_again = [](bool now) { return !now || use_primary_context() != nullptr; };

  CUcontext own = create_context();
  observe_end("destroy", [&] { return cuCtxDestroy(own); }, back_to_primary);
  own = create_context();
  OK(cuCtxAttach(&own, 0));
  observe_end("detach", [&] { return cuCtxDetach(own); }, stay);
  observe_end("last detach", [&] { return cuCtxDetach(own); }, back_to_primary);
  observe_end("destroy of the primary context", [&] { return cuCtxDestroy(primary); }, back_to_primary);
  observe_green_context(primary);

  use_primary_context();
  observe_end("release", [] { return cuDevicePrimaryCtxRelease(0); }, stay);
  observe_end("last release", [] { return cuDevicePrimaryCtxRelease(0); }, retain_again);

  const GreenContext green;
  OK(cuDevicePrimaryCtxRelease(0));
  OK(cuCtxSetCurrent(green.context));
  const auto destroy_green = [&] {
    OK(cuCtxSetCurrent(primary));
    return cuGreenCtxDestroy(green.green);
  };
  observe_end("last green context destroyed", destroy_green, retain_again);
  observe_end("reset", [] { return cuDevicePrimaryCtxReset(0); }, retain_again);
}
