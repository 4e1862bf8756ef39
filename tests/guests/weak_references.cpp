// Says whether it has the driver, as a program does that refers to it weakly.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>

#pragma weak cuMemAlloc_v2

int main() {
  auto* by_name = reinterpret_cast<void*>(&cuMemAlloc_v2);
  std::printf("%s, and %s by a look-up\n", by_name != nullptr ? "there" : "null",
              by_name == dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") ? "the same" : "another");
}
