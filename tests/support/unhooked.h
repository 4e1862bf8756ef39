// Reaches the driver past cupool.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstring>
#include <fstream>

#include "tests/support/gpu.h"

// libc's dlsym, as a library that replaces it finds it. Static, because RTLD_NEXT is relative to the caller.
[[maybe_unused]] static void* libc_dlsym(void* handle, const char* symbol) {
#ifdef __x86_64__
  constexpr const char* kFirstVersion = "GLIBC_2.2.5";
#else
  constexpr const char* kFirstVersion = "GLIBC_2.17";
#endif
  const auto find = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_NEXT, "dlsym", kFirstVersion));
  EXPECT(find != nullptr);
  return find(handle, symbol);
}

// The driver's own function, read from the symbol table in its file. The driver must be loaded, and have that
// function.
template <typename Function>
Function* unhooked(const char* name) {
  void* handle = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  const link_map* driver = nullptr;
  EXPECT(handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&driver)) == 0);
  const auto table = [&](Elf64_Sxword tag) {
    const Elf64_Dyn* entry = driver->l_ld;
    while (entry->d_tag != tag) ++entry;
    return pointer_to(entry->d_un.d_ptr);
  };
  const auto* symbol = reinterpret_cast<const Elf64_Sym*>(table(DT_SYMTAB));
  while (std::strcmp(table(DT_STRTAB) + symbol->st_name, name) != 0) ++symbol;
  // The table is in the first segment, which starts with the file.
  std::ifstream file(driver->l_name, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(address_of(symbol) - driver->l_addr));
  Elf64_Sym stored{};
  EXPECT(file.read(reinterpret_cast<char*>(&stored), sizeof(stored)) && stored.st_name == symbol->st_name);
  return reinterpret_cast<Function*>(pointer_to(driver->l_addr + stored.st_value));
}

// By the driver's own count, in which a cache's memory is taken.
inline std::size_t free_device_bytes() {
  static const auto get_info = unhooked<decltype(cuMemGetInfo)>("cuMemGetInfo_v2");
  std::size_t available = 0;
  std::size_t total = 0;
  OK(get_info(&available, &total));
  return available;
}
