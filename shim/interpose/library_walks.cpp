// A fork resets the lock that dlopen, dlclose and dlsym take, but glibc has no function to take it. So the
// work is done in the resolver of an indirect function, which dlsym runs under that lock.
#include "shim/interpose/library_walks.h"

#include <dlfcn.h>

namespace cupool {
namespace {

constexpr const char* kIndirectFunction = "cupool_library_walk";

struct Request {
  void (*work)(void*) = nullptr;
  void* state = nullptr;
};

constinit thread_local const Request* waiting_request = nullptr;

}  // namespace

void under_loaders_lock(void (*work)(void*), void* state) {
  const Request request{work, state};
  const Request* interrupted = waiting_request;
  waiting_request = &request;
  libc_dlsym()(RTLD_DEFAULT, kIndirectFunction);
  waiting_request = interrupted;
}

}  // namespace cupool

extern "C" {

using Resolved = void (*)();

[[gnu::used]] Resolved cupool_resolve_library_walk() {
  using namespace cupool;
  if (const Request* request = waiting_request) {
    waiting_request = nullptr;
    request->work(request->state);
  } else {
    // cupool is preloaded twice, and the request is the later copy's.
    symbol_after_cupool(kIndirectFunction);
  }
  return nullptr;
}

[[gnu::ifunc("cupool_resolve_library_walk"), gnu::visibility("default")]] void cupool_library_walk();
}
