// A library with a function of its own that has a driver function's name. Built twice, as NUMBER 1 and 2.
#include <dlfcn.h>

extern "C" {

int which_library() { return NUMBER; }
int cuMemFree_v2() { return NUMBER; }  // NOLINT(readability-identifier-naming)

// Both kinds of look-up depend on who calls.
int call_by_name(const char* name, bool next) {
  const auto function = reinterpret_cast<int (*)()>(dlsym(next ? RTLD_NEXT : RTLD_DEFAULT, name));
  return function != nullptr ? function() : 0;
}
}
