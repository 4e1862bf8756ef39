// Looks functions up as runtimes and other libraries do. It does not link the driver.
#include <dlfcn.h>

#include <cstring>
#include <string>

#include "tests/support/gpu.h"

namespace {

template <typename Function>
Function* look_up(void* handle, const char* name) {
  return reinterpret_cast<Function*>(dlsym(handle, name));
}

bool is_in(const void* address, const char* library) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && std::strstr(info.dli_fname, library) != nullptr;
}

void without_a_driver() {
  for (void* handle : {RTLD_DEFAULT, dlopen(nullptr, RTLD_LAZY)}) {
    for (const char* name : {"cuMemAlloc_v2", "cuGetProcAddress", "nothing_has_this_name"}) {
      EXPECT(dlsym(handle, name) == nullptr);
      const char* error = dlerror();
      EXPECT(error != nullptr && std::strstr(error, name) != nullptr);
      EXPECT(dlerror() == nullptr);
    }
    EXPECT(dlsym(handle, "puts") == reinterpret_cast<void*>(&puts));
    EXPECT(dlerror() == nullptr);
  }
}

// Two libraries that define cuMemFree_v2 and who_is_next; the first depends on the second.
void with_a_lookalike(const char* path) {
  void* library = dlopen(path, RTLD_LAZY);
  EXPECT_EQ(look_up<int()>(library, "cuMemFree_v2")(), 1);
  EXPECT(dlerror() == nullptr);
  EXPECT_EQ(look_up<int(const char*, bool)>(library, "call_by_name")("which_library", true), 2);
  EXPECT_EQ(look_up<int(const char*, bool)>(library, "call_by_name")("which_library", false), 1);
  EXPECT_EQ(look_up<int(const char*, bool)>(library, "call_by_name")("cuMemFree_v2", true), 2);
  EXPECT_EQ(look_up<int(const char*, bool)>(library, "call_by_name")("cuMemFree_v2", false), 1);
}

void as_a_runtime(bool preloaded, bool newer_free) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  EXPECT(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") == nullptr);
  auto* resolve = look_up<decltype(cuGetProcAddress)>(driver, "cuGetProcAddress_v2");
  EXPECT(dlerror() == nullptr);
  const auto resolved = [&](const char* name, int version) {
    void* address = &version;
    OK(resolve(name, &address, version, 0, nullptr));
    return address;
  };
  EXPECT(resolved("", 13000) == nullptr);
  resolve = reinterpret_cast<decltype(resolve)>(resolved("cuGetProcAddress", 13000));
  EXPECT(is_in(resolved("cuCtxGetCurrent", 13000), "libcuda"));
  EXPECT(is_in(resolved("cuMemAlloc", 99000), "libcuda"));
  EXPECT(is_in(resolved("cuMemAlloc", 13000), preloaded ? "libcupool" : "libcuda"));
  EXPECT(resolved("cuDevicePrimaryCtxReset", 7000) == dlsym(driver, "cuDevicePrimaryCtxReset"));
  if (newer_free) EXPECT(is_in(resolved("cuMemFree", 99000), "libcuda"));

  CUcontext context = nullptr;
  OK(look_up<decltype(cuInit)>(driver, "cuInit")(0));
  OK(look_up<decltype(cuDevicePrimaryCtxRetain)>(driver, "cuDevicePrimaryCtxRetain")(&context, 0));
  OK(look_up<decltype(cuCtxSetCurrent)>(driver, "cuCtxSetCurrent")(context));
  void* through_old_resolver = nullptr;
  OK(reinterpret_cast<CUresult (*)(const char*, void**, int, cuuint64_t)>(
      resolved("cuGetProcAddress", 11030))("cuMemFree", &through_old_resolver, 11030, 0));
  // One runtime allocates and another frees.
  for (void* free_function :
       {resolved("cuMemFree", 13000), dlsym(driver, "cuMemFree_v2"), through_old_resolver}) {
    CUdeviceptr block = 0;
    OK(reinterpret_cast<decltype(&cuMemAlloc)>(resolved("cuMemAlloc", 13000))(&block, 16 * kMiB));
    OK(reinterpret_cast<decltype(&cuMemFree)>(free_function)(block));
  }
}

}  // namespace

// lookups LOOKALIKE bare|preloaded|newer-free
int main(int count, char** arguments) {
  EXPECT(count == 3);
  const std::string mode = arguments[2];
  without_a_driver();
  with_a_lookalike(arguments[1]);
  as_a_runtime(mode != "bare", mode == "newer-free");
  with_a_lookalike(arguments[1]);
  std::puts("finished");
}
