// With all of the free memory in the cache, or as much as it may hold, every call that needs memory must
// still succeed.
#include <cublas_v2.h>

#include <functional>
#include <vector>

#include "tests/conformance/observe.h"
#include "tests/gpu/runtime_support.cuh"

namespace {

__global__ void need_local_memory(int* out, int step) {
  volatile int local[2048];
  for (int at = 0; at < 2048; ++at) local[at] = at;
  *out = local[step];
}

std::size_t free_bytes() {
  std::size_t available = 0;
  std::size_t total = 0;
  OK(cudaMemGetInfo(&available, &total));
  return available;
}

void fill_and_free() {
  std::vector<void*> blocks;
  for (const std::size_t size : {8 * kGiB, 512 * kMiB, 32 * kMiB, 2 * kMiB}) {
    for (void* block = nullptr; cudaMalloc(&block, size) == cudaSuccess;) blocks.push_back(block);
  }
  cudaGetLastError();
  for (void* block : blocks) OK(cudaFree(block));
}

int create_physical_memory() {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUmemGenericAllocationHandle handle = 0;
  return cuMemCreate(&handle, kGiB, &properties, 0);
}

int launch_graph_that_allocates() {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  void* block = nullptr;
  OK(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
  OK(cudaMallocAsync(&block, kGiB, cudaStreamPerThread));
  OK(cudaFreeAsync(block, cudaStreamPerThread));
  OK(cudaStreamEndCapture(cudaStreamPerThread, &graph));
  OK(cudaGraphInstantiate(&runnable, graph, 0));
  return cudaGraphLaunch(runnable, cudaStreamPerThread);
}

}  // namespace

int main() {
  skip_without_gpu();
  int* out = device_array<int>(1);
  void* block = nullptr;
  cublasHandle_t blas = nullptr;
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  const std::vector<std::pair<const char*, std::function<int()>>> calls{
      {"cublasCreate", [&] { return cublasCreate(&blas); }},
      {"module load", [] { return Kernels(), 0; }},
      {"launch", [&] { return need_local_memory<<<1, 1>>>(out, 5), cudaGetLastError(); }},
      {"limit", [] { return cudaDeviceSetLimit(cudaLimitStackSize, 16 * kKiB); }},
      {"array", [&] { return cudaMallocArray(&array, &format, 16384, 16384); }},
      {"async pool", [&] { return cudaMallocAsync(&block, kGiB, nullptr); }},
      {"physical memory", create_physical_memory},
      {"graph", launch_graph_that_allocates},
      {"context", [] { return cuCtxDestroy(create_context()); }},
      {"all that is said to be free", [&] { return cudaMalloc(&block, free_bytes() - 64 * kMiB); }}};
  for (const auto& [name, call] : calls) {
    const std::size_t before = free_bytes();
    fill_and_free();
    observe("the cache counts as free", free_bytes() + 16 * kMiB > before);
    const int result = call();
    observe(name, result, cudaGetLastError(), cudaDeviceSynchronize());
  }
}
