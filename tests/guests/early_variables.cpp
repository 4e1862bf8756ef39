// Variables named like the driver's functions, which constructors use before any call to the loader. Built as
// libraries that define them, as libraries that use them, as libraries that do both, and as a program that
// does.
#include <cstdio>

using Function = int (*)();

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
extern Function cuMemAlloc_v2;
extern Function cuMemFree_v2;
extern Function cuMemFreeHost;
// Counts the libraries that define it, since they all share the first one's.
extern long cuMemHostAlloc;
void print_variables();

#ifdef DEFINER
Function cuMemAlloc_v2 = nullptr;
Function cuMemFree_v2 = [] { return 1; };
Function cuMemFreeHost = nullptr;
long cuMemHostAlloc = 0;

[[gnu::constructor]] static void fill_in() {
  if (cuMemAlloc_v2 == nullptr) cuMemAlloc_v2 = [] { return 2; };
  ++cuMemHostAlloc;
}
#endif

#if !defined(DEFINER) || defined(USER)
void own_init() {}

[[gnu::constructor]] static void use() {
  cuMemFreeHost = [] { return cuMemAlloc_v2() + cuMemFree_v2(); };
}

void print_variables() {
  std::printf("%d %d %d from %ld\n", cuMemFree_v2(), cuMemAlloc_v2(), cuMemFreeHost(), cuMemHostAlloc);
}
#endif
}
// NOLINTEND(readability-identifier-naming)

#ifdef PROGRAM
int main() { print_variables(); }
#endif
