// A thread with a cancellation pending is the first to find the driver, and uses what cupool warns about.
#include <pthread.h>

#include "tests/guests/routes.h"

namespace {

using Begin = CUresult(CUstream);

bool finished = false;

void* find_the_driver(void* first) {
  pthread_cancel(pthread_self());
  if (std::string_view(static_cast<char*>(first)) == "call") {
    EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_NOT_INITIALIZED);
    EXPECT_EQ(from_resolver<Begin>("cuStreamBeginCaptureToFuture", kFutureVersion)(nullptr),
              CUDA_ERROR_NOT_INITIALIZED);
  } else {
    EXPECT(by_route<void()>("next", "cuMemAlloc_v2") != nullptr);
    EXPECT_EQ(from_driver_handle<Begin>("cuStreamBeginCaptureToFuture")(nullptr), CUDA_ERROR_NOT_INITIALIZED);
  }
  EXPECT(from_resolver<void()>("cuMemFree", kFutureVersion) != nullptr);
  finished = true;
  pthread_testcancel();
  return nullptr;
}

}  // namespace

// cancelled call|dlsym
int main(int count, char** arguments) {
  EXPECT(count == 2);
  pthread_t thread{};
  void* result = nullptr;
  OK(pthread_create(&thread, nullptr, &find_the_driver, arguments[1]));
  OK(pthread_join(thread, &result));
  EXPECT(result == PTHREAD_CANCELED);  // NOLINT(performance-no-int-to-ptr)
  std::puts(finished ? "cancelled afterwards" : "cancelled early");
}
