// Calls the driver through a reference with no type, as a library does that was linked without the driver.
#include <cuda.h>
#include <dlfcn.h>

extern "C" bool call_after_a_look_up() {
  return dlsym(RTLD_DEFAULT, "cuMemFree_v2") != nullptr && cuMemFree(0) == CUDA_ERROR_NOT_INITIALIZED;
}
