#include "tests/conformance/observe.h"

namespace {

void observe_figures(const std::string& what) {
  observe(what + ": threshold, reserved, most reserved, used",
          default_pool_figure(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD),
          default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
          default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH),
          default_pool_figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT));
}

}  // namespace

void observe_default_pool() {
  CUstream stream = create_stream();
  const auto loop = [&](std::size_t bytes) {
    for (int step = 0; step < 4; ++step) allocate_free_and_synchronize(bytes, stream);
  };
  loop(256 * kMiB);
  observe_figures("after a loop");
  const std::size_t before = reported_free();
  loop(256 * kMiB);
  observe("a loop leaves free memory as it was", reported_free() == before);

  loop(64 * kMiB);
  cuuint64_t value = 0;
  observe("high mark reset",
          cuMemPoolSetAttribute(default_pool(), CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &value));
  observe_figures("after the reset");

  CUdeviceptr live = 0;
  OK(cuMemAllocAsync(&live, 64 * kMiB, stream));
  loop(128 * kMiB);
  observe_figures("beside a live block");
  OK(cuMemFreeAsync(live, stream));

  loop(64 * kMiB);
  OK(cuDevicePrimaryCtxReset(0));
  use_primary_context();
  stream = create_stream();
  observe("threshold after a reset", default_pool_figure(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD));

  loop(256 * kMiB);
  value = 64 * kMiB;
  OK(cuMemPoolSetAttribute(default_pool(), CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &value));
  observe_figures("with the program's threshold");
  loop(256 * kMiB);
  observe_figures("after a loop with it");
}
