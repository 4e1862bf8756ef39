// Reads the loader's state for debuggers, as crash reporters do, and so gets a copy of it on x86. It then
// opens the library that its argument names, which loads the driver.
#include <dlfcn.h>
#include <link.h>

int main(int /*count*/, char** arguments) {
  if (_r_debug.r_map == nullptr) return 1;
  return reinterpret_cast<int (*)()>(dlsym(dlopen(arguments[1], RTLD_NOW), "use_driver"))();
}
