// A library for RTLD_DEEPBIND, which finds the driver and dlsym among its own dependencies.
#include <cuda.h>
#include <dlfcn.h>

extern "C" {

CUresult free_by_name(CUdeviceptr block) { return cuMemFree(block); }

CUresult free_by_look_up(CUdeviceptr block) {
  return reinterpret_cast<decltype(&cuMemFree)>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuMemFree_v2"))(
      block);
}

CUresult free_by_resolver(CUdeviceptr block) {
  void* function = nullptr;
  cuGetProcAddress("cuMemFree", &function, CUDA_VERSION, 0, nullptr);
  return reinterpret_cast<decltype(&cuMemFree)>(function)(block);
}
}
