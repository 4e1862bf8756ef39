// Looks the driver's free up in the middle of a dlopen or dlclose, from each malloc or free that the loader
// calls, and prints the library that the answer lies in. Built as a program, and as the library that asks.
#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

void print_library_of_free();

#ifndef PROGRAM
void print_library_of_free() {
  Dl_info library{};
  if (dladdr(dlsym(RTLD_NEXT, "cuMemFree_v2"), &library) != 0)
    dprintf(STDOUT_FILENO, "%s\n", library.dli_fname);
}
#else
// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier)
extern "C" void* __libc_malloc(std::size_t bytes);
extern "C" void __libc_free(void* block);
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

namespace {

const r_debug* loader = nullptr;
int awaited_state = r_debug::RT_CONSISTENT;
bool in_a_child = false;
bool is_looking = false;

void look_up_if_busy() {
  if (loader == nullptr || loader->r_state != awaited_state || is_looking) return;
  is_looking = true;
  if (!in_a_child) {
    print_library_of_free();
  } else if (fork() == 0) {
    print_library_of_free();
    _exit(0);
  } else if (int status = 0; wait(&status) < 0 || status != 0) {
    _exit(1);
  }
  is_looking = false;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" void* malloc(std::size_t bytes) noexcept {
  look_up_if_busy();
  return __libc_malloc(bytes);
}

extern "C" void free(void* block) noexcept {
  look_up_if_busy();
  __libc_free(block);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// Its arguments are a library to open and close, dlopen or dlclose, and parent or child.
int main(int /*count*/, char** arguments) {
  awaited_state = std::string_view(arguments[2]) == "dlopen" ? r_debug::RT_ADD : r_debug::RT_DELETE;
  in_a_child = std::string_view(arguments[3]) == "child";
  loader = static_cast<const r_debug*>(dlsym(RTLD_NEXT, "_r_debug"));
  return dlclose(dlopen(arguments[1], RTLD_NOW));
}
#endif
