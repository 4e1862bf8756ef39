// Reads the loader's state for debuggers, as crash reporters do. On x86 the program then has a copy of it,
// which says for good that a library is being added.
#include <link.h>

#include "tests/guests/routes.h"

int main() {
  EXPECT(_r_debug.r_map != nullptr);
  CUcontext context = nullptr;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  for (int round = 0; round < 3; ++round) {
    CUdeviceptr block = 0;
    OK(cuMemAlloc(&block, 1000));
    OK(cuMemFree(block));
  }
}
