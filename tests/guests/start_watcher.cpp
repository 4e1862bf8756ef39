// Names each library that starts, as the function that gprof defines could.
#include <dlfcn.h>

#include <cstdio>

// NOLINTNEXTLINE(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" void __gmon_start__() {
  Dl_info library{};
  if (dladdr(__builtin_return_address(0), &library) != 0) std::puts(library.dli_fname);
}
