// Wraps functions of libc as a sanitizer does, but ends the process if cupool calls one before this library
// has started. Preloaded first, it is not even relocated when cupool is.
#include <dlfcn.h>

#include <cstdint>

namespace {

bool has_started = false;

[[gnu::constructor]] void start() { has_started = true; }

using Word = std::uintptr_t;

Word forward(const char* name, const void* caller, Word first, Word second, Word third) {
  Dl_info library{};
  Dl_info cupool{};
  if (!has_started && dladdr(caller, &library) != 0 &&
      dladdr(dlsym(RTLD_DEFAULT, "cupool_version"), &cupool) != 0 && library.dli_fbase == cupool.dli_fbase)
    __builtin_trap();
  return reinterpret_cast<Word (*)(Word, Word, Word)>(dlsym(RTLD_NEXT, name))(first, second, third);
}

}  // namespace

#define WRAP(name)                                                            \
  Word wrap_##name(Word, Word, Word) asm(#name);                              \
  Word wrap_##name(Word first, Word second, Word third) {                     \
    return forward(#name, __builtin_return_address(0), first, second, third); \
  }

WRAP(dl_iterate_phdr)
WRAP(mprotect)
WRAP(getpagesize)
WRAP(memchr)
WRAP(memcmp)
WRAP(memcpy)
WRAP(memset)
WRAP(strcmp)
WRAP(strlen)
