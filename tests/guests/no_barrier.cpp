// Preloaded, this removes cupool's barrier, to show that the stress test can fail. cupool's own calls pass
// through no wrapper, so it changes the driver's code, in this process only.
#include "tests/guests/machine_code.h"
#include "tests/guests/routes.h"

namespace {

CUresult record_nothing(CUcontext /*context*/, CUevent /*event*/) { return CUDA_SUCCESS; }

[[gnu::constructor]] void remove_barrier() {
  EXPECT(dlopen("libcuda.so.1", RTLD_LAZY) != nullptr);
  write_jump(unhooked<void>("cuCtxRecordEvent"), reinterpret_cast<void*>(&record_nothing));
}

}  // namespace
