// The static runtime allocates and a shared one frees, and the other way round.
#include <dlfcn.h>

#include "tests/gpu/runtime_support.cuh"

int main() {
  skip_without_gpu();
  void* shared = dlopen("libcudart.so.13", RTLD_NOW);
  EXPECT(shared != nullptr);
  const auto shared_malloc =
      reinterpret_cast<cudaError_t (*)(void**, std::size_t)>(dlsym(shared, "cudaMalloc"));
  const auto shared_free = reinterpret_cast<decltype(&cudaFree)>(dlsym(shared, "cudaFree"));
  EXPECT(shared_free != &cudaFree);
  for (int round = 0; round < 3; ++round) {
    OK(shared_free(device_array(5 * kMiB)));
    void* block = nullptr;
    OK(shared_malloc(&block, 5 * kMiB));
    OK(cudaFree(block));
  }
  std::puts("finished");
}
