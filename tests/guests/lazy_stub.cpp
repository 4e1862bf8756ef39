// A library that stands in for the driver and loads it at the first call.
#include <dlfcn.h>

extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming)
int cuCtxSynchronize() { return dlopen("libcuda.so.1", RTLD_LAZY) != nullptr ? 42 : 0; }

int call_through_stub() { return cuCtxSynchronize(); }
}
