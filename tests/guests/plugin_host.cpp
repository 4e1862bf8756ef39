// Opens the plugin that its argument names, and calls what that offers. It does not link the driver.
#include "tests/guests/routes.h"

namespace {

#define DRIVER(function, symbol) from_driver_handle<decltype(function)>(symbol)

// The first two blocks share a segment, which the driver's own free would end.
void free_through(decltype(&cuMemFree) plugins_free) {
  CUcontext context = nullptr;
  OK(DRIVER(cuInit, "cuInit")(0));
  OK(DRIVER(cuDevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain")(&context, 0));
  OK(DRIVER(cuCtxSetCurrent, "cuCtxSetCurrent")(context));
  std::array<CUdeviceptr, 2> blocks{};
  for (CUdeviceptr& block : blocks) OK(DRIVER(cuMemAlloc, "cuMemAlloc_v2")(&block, kKiB));
  for (const CUdeviceptr block : blocks) OK(plugins_free(block));
  std::puts("freed");
}

}  // namespace

int main(int count, char** arguments) {
  EXPECT(count == 2);
  void* plugin = dlopen(arguments[1], RTLD_LAZY);
  EXPECT(plugin != nullptr);
  if (void* print = dlsym(plugin, "print_variables")) reinterpret_cast<void (*)()>(print)();
  if (void* free = dlsym(plugin, "free_by_name")) free_through(reinterpret_cast<decltype(&cuMemFree)>(free));
}
