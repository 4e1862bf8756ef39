// Variables named like the driver's functions, which constructors use before any call to the loader. Built as
// the library that defines them, as libraries that use them, and as a program that does.
#include <cstdio>

using Function = int (*)();

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
extern Function cuMemAlloc_v2;
extern Function cuMemFree_v2;
extern Function cuMemFreeHost;
void print_variables();

#ifdef DEFINER
Function cuMemAlloc_v2 = nullptr;
Function cuMemFree_v2 = [] { return 1; };
Function cuMemFreeHost = nullptr;

[[gnu::constructor]] static void fill_in() {
  if (cuMemAlloc_v2 == nullptr) cuMemAlloc_v2 = [] { return 2; };
}
#else
[[gnu::constructor]] static void fill_in() {
  cuMemFreeHost = [] { return cuMemAlloc_v2() + cuMemFree_v2(); };
}

void print_variables() { std::printf("%d %d %d\n", cuMemFree_v2(), cuMemAlloc_v2(), cuMemFreeHost()); }
#endif
}
// NOLINTEND(readability-identifier-naming)

#ifdef PROGRAM
int main() { print_variables(); }
#endif
